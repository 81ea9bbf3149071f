"""Time the peers, on every candidate or on a sample. Start-up and a warm-up are never timed."""

import functools
import os
import pickle
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
from joblib import cpu_count

from experiments.engine.isolation import SPAWN, call
from experiments.engine.workload import Outcome, Timing, Workload

# glibc otherwise returns large buffers to the system, and faults them in at every step.
_KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**32), "MALLOC_MMAP_THRESHOLD_": str(2**32)}
_PROBES = 3
ESTIMATES = (
    "An estimate times every k-th candidate in order of predicted cost, and scales the sum up as "
    "if no process were ever idle. ± is the standard error of that sampling."
)


def time_torch(
    workload: Workload,
    generations: list[list[dict]],
    processes: int,
    share: float = 1.0,
) -> Timing:
    """A generation ends before the next begins, and its longest job goes first."""
    everyone = [values for generation in generations for values in generation]
    sample = systematic_sample(workload, everyone, share)
    rounds = generations if len(sample) == len(everyone) else [sample]
    rounds = [workload.costliest_first(one) for one in rounds]
    probes = systematic_sample(workload, everyone, _PROBES / len(everyone))
    threads = max(1, cpu_count() // processes)
    start = ("torch_side", "start", workload, probes, threads, SPAWN.Barrier(processes))
    train = functools.partial(call, "torch_side", "train")
    with (
        mock.patch.dict(os.environ, _KEEP_MEMORY),
        ProcessPoolExecutor(processes, SPAWN, call, start) as pool,
    ):
        # The pool starts a process for each waiting job, and none answers until all are ready.
        for ready in [pool.submit(os.getpid) for _ in range(processes)]:
            ready.result()
        started = time.perf_counter()
        outcomes = [outcome for one in rounds for outcome in pool.map(train, one)]
        seconds = time.perf_counter() - started
    timing = scaled_up(outcomes, len(everyone), processes)
    return replace(timing, seconds=seconds) if len(sample) == len(everyone) else timing


def time_keras(
    python: Path, workload: Workload, generations: list[list[dict]], share: float = 1.0
) -> Timing:
    """One candidate at a time, in the interpreter `python`."""
    everyone = [values for generation in generations for values in generation]
    with tempfile.TemporaryDirectory() as folder:
        job, answer = Path(folder, "job"), Path(folder, "answer")
        job.write_bytes(pickle.dumps((workload, systematic_sample(workload, everyone, share))))
        subprocess.run([python, "-m", f"{__package__}.keras_side", job, answer], check=True)
        return scaled_up(pickle.loads(answer.read_bytes()), len(everyone), processes=1)


def systematic_sample(workload: Workload, candidates: list[dict], share: float) -> list[dict]:
    """The middle candidate of each of equal bands of predicted cost. An error needs two."""
    ordered = workload.costliest_first(candidates)
    count = min(len(ordered), max(2, round(share * len(ordered))))
    return [ordered[int((band + 0.5) * len(ordered) / count)] for band in range(count)]


def scaled_up(outcomes: list[Outcome], population: int, processes: int) -> Timing:
    """The time of the whole `population` on busy `processes`, from a systematic sample of it."""
    seconds, count = np.array([one.seconds for one in outcomes]), len(outcomes)
    scale, error = population / processes, None
    if count < population:
        # Neighbours in the order cost alike, so their differences show the spread within a band.
        variance = np.mean(np.diff(seconds) ** 2) / 2
        error = float(scale * np.sqrt((1 - count / population) * variance / count))
    peaks = {one.process: one.peak_bytes for one in outcomes}
    accuracy = float(np.mean([one.accuracy for one in outcomes]))
    return Timing(scale * seconds.mean(), accuracy, sum(peaks.values()), standard_error=error)
