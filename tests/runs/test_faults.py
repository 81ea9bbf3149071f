"""Failing disks, deaf steps, moved folders and stored files that cannot be trusted."""

import errno
import hashlib
import json
import os
import re
import resource
import shutil
import signal
import time
from functools import partial, partialmethod
from pathlib import Path

import pytest

import jaxids
from jaxids.cli.signals import stop_on_sigterm
from jaxids.recipes.loading import load_recipe
from jaxids.runs.folder import RunFolder
from tests.runs.children import command, in_child, limit, signal_after
from tests.runs.support import small, store_recipe, stored


def fail_each_file_once(monkeypatch):
    """Make the first write of each file stop halfway, as on a full disk."""
    failed, fsync = set(), os.fsync

    def fsync_or_fail(descriptor):
        path = Path(f"/proc/self/fd/{descriptor}").resolve()
        kind = re.sub(r"/\d+\.orbax[^/]*", "", str(path))
        if kind in failed:
            return fsync(descriptor)
        failed.add(kind)
        os.truncate(path, path.stat().st_size // 2)
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(os, "fsync", fsync_or_fail)
    return failed


def until_finished(call, check):
    for _ in range(30):
        try:
            return call()
        except OSError as error:
            check(error)
    pytest.fail("the run never finished")


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs Linux's /proc")
def test_a_disk_that_fills_at_any_file_loses_nothing(table, unbroken, tmp_path, monkeypatch):
    failed, folder = fail_each_file_once(monkeypatch), RunFolder(tmp_path / "run")

    def go_on():
        if folder.holds_run:
            return jaxids.resume(folder.path)
        return jaxids.search(table, recipe="fw-cnn", out=folder.path, settings=small("fw-cnn"))

    def check(error):
        assert f"{folder.path}: No space left" in str(error)
        assert (f"jaxids resume {folder.path}" if folder.holds_run else "--out") in str(error)

    until_finished(go_on, check)
    assert len(failed) >= 11
    assert stored(folder.path) == stored(unbroken.folder)


def test_a_detector_stays_until_the_extended_one_is_complete(finished, table, monkeypatch):
    description = finished / "detector" / "detector.json"
    before = jaxids.load(finished).predict(table)
    # So that the new detector differs even if the winner stays.
    store_recipe(finished, load_recipe(finished / "recipe.toml", {"final.epochs": 1}))
    shutil.rmtree(finished / "checkpoints" / "final")
    (finished / "result.json").unlink()  # or the old detector would stay for being the better
    monkeypatch.setattr(Path, "replace", partialmethod(replace_all_but, description))
    with pytest.raises(OSError, match="Read-only"):
        jaxids.resume(finished, generations=4)
    assert len(list(description.parent.glob("*.npz"))) == 2  # the new one's arrays were written
    assert jaxids.load(finished).predict(table).equals(before)
    monkeypatch.undo()
    assert len(jaxids.resume(finished).trials) == 16
    assert not jaxids.load(finished).predict(table).equals(before)


def replace_all_but(path, refused, target):
    if target == refused:
        raise OSError(errno.EROFS, "refused")
    return path.rename(target)


def test_the_command_names_the_folder_and_the_way_on_when_a_file_cannot_grow(finished):
    ended = in_child(
        partial(limit, resource.RLIMIT_FSIZE, 4096),
        partial(command, "resume", finished, "--generations", 4),
    )
    assert ended.status == 2
    assert ended.output.endswith(f"jaxids resume {finished}\n")
    assert "Free some space" in ended.output
    assert "Traceback" not in ended.output


def test_a_read_only_folder_is_named_and_left_alone(finished, table, monkeypatch):
    before, open_file = stored(finished), os.open

    def open_unless_in_the_run(path, *arguments, **options):
        if str(path).startswith(str(finished)):
            raise OSError(errno.EROFS, "refused", str(path))
        return open_file(path, *arguments, **options)

    monkeypatch.setattr(os, "open", open_unless_in_the_run)
    with pytest.raises(OSError, match=r"Read-only.*copy the folder elsewhere.*jaxids resume"):
        jaxids.resume(finished, generations=4)
    with pytest.raises(OSError, match=r"Read-only.*another --out"):
        jaxids.search(table, recipe="fw-cnn", out=finished / "new")
    assert stored(finished) == before


def test_sigterm_ends_a_step_that_never_returns_to_python():
    started = time.monotonic()
    ended = in_child(
        partial(stop_on_sigterm, grace_seconds=0.1),
        partial(signal_after, signal.SIGTERM, 0.1),
        partial(hashlib.pbkdf2_hmac, "sha256", b"", b"", 10**9),
    )
    assert (ended.status, "jaxids resume" in ended.output) == (128 + signal.SIGTERM, True)
    assert time.monotonic() - started < 30


def edit_manifest(run, **changes):
    path = run / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_data_that_moved_with_its_run_is_found(finished, table, unbroken, tmp_path):
    gone = tmp_path / "gone"
    edit_manifest(finished, finished=False, folder=f"{gone}/run", data=[f"{gone}/data/a.csv"])
    with pytest.raises(jaxids.InputError, match=r"gone/data/a\.csv is gone.*--data"):
        jaxids.resume(finished)
    (tmp_path / "data").mkdir()
    shutil.copy(table, tmp_path / "data" / "a.csv")
    jaxids.resume(finished)
    assert stored(finished) == stored(unbroken.folder)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 99}, "format 99.*Upgrade"),
        ({"format_version": "one"}, "run.json is damaged"),
        ({"seconds": "many"}, "run.json is damaged at 'seconds'"),
    ],
)
def test_a_newer_or_damaged_run_is_refused(changes, message, finished):
    edit_manifest(finished, **changes)
    with pytest.raises(jaxids.InputError, match=message):
        jaxids.resume(finished)


def test_a_newer_detector_is_refused(finished):
    (finished / "detector" / "detector.json").write_text('{"format_version": 99}')
    with pytest.raises(jaxids.InputError, match=r"format 99.*Upgrade"):
        jaxids.load(finished)
