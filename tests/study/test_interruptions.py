"""The same study gives the same tables however it is run, and whatever is killed."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from jaxids import InputError
from jaxids.study import run_study
from jaxids.study.folder import StudyFolder
from tests.study.support import stable_tables

_PATIENCE_SECONDS = 280


def wait_for(condition):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return found


def runs_midway(study):
    """The runs that have saved a generation of `tune`, and have no result."""
    begun = (path.parents[2] for path in study.glob("cells/*/checkpoints/tune/0"))
    return [run for run in begun if not (run / "result.json").exists()]


def test_a_killed_study_resumes_to_the_same_tables(finished, tmp_path, work):
    out = tmp_path / "out"
    command = [sys.executable, "-m", "jaxids", "study", finished.file, "--out", out]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: runs_midway(out) or process.poll() is not None)
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL
    assert runs_midway(out)

    run_study(finished.file, out=out, quiet=True)
    assert stable_tables(out) == stable_tables(finished.folder)
    assert (0, "select") not in {(seed, stage) for seed, stage, _ in work.stages}


def test_a_cluster_that_loses_a_worker_gives_the_same_tables(finished, tmp_path):
    distributed = pytest.importorskip("distributed")
    out = tmp_path / "out"

    def worker_midway():
        """A worker holds the lock of the run that it is in."""
        locks = {str(run.resolve() / ".lock") for run in runs_midway(out)}
        return [one for one in workers if locks & {file.path for file in one.open_files()}]

    with (
        ThreadPoolExecutor(1) as background,
        distributed.LocalCluster(
            n_workers=0,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        ) as cluster,
    ):
        address = cluster.scheduler_address
        command = [sys.executable, "-m", "dask", "worker", address, "--host=127.0.0.1"]
        command += ["--nthreads=1", "--no-nanny", "--no-dashboard", "--memory-limit=0"]
        command += ["--dashboard-address=127.0.0.1:0", f"--local-directory={tmp_path}"]
        workers = [psutil.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            wait_for(lambda: len(cluster.scheduler.workers) == 2)
            study = background.submit(run_study, finished.file, out=out, scheduler=address)
            victim = wait_for(lambda: worker_midway() or (study.done() and [study.result()]))[0]
            os.kill(victim.pid, signal.SIGKILL)
            cells = study.result(_PATIENCE_SECONDS).tables["cells"]
            assert len(cluster.scheduler.workers) == 1
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert set(cells["status"]) == {"done"}
    assert stable_tables(out) == stable_tables(finished.folder)


def test_a_worker_with_several_threads_is_refused(finished, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1"}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        distributed.LocalCluster(
            n_workers=1, threads_per_worker=2, dashboard_address=None, **options
        ) as cluster,
        pytest.raises(InputError, match="--nthreads 1"),
    ):
        run_study(finished.file, out=tmp_path, scheduler=cluster.scheduler_address)
    assert not StudyFolder(tmp_path).stages.exists()
