"""The workloads on jaxids. The other benchmarks reach the trainer through this module."""

import contextlib
import signal
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import psutil
from jax.extend.backend import get_backend
from joblib import cpu_count

import jaxids
from experiments.engine.compiling import CompileLog
from experiments.engine.isolation import Turns
from experiments.engine.limits import Operation, measure_flops
from experiments.engine.watching import watching
from experiments.engine.workload import Examples, Timing, Workload, peak_resident_bytes
from jaxids.data.parts import Part, subsample
from jaxids.errors import Interrupted
from jaxids.models import FAMILIES, candidates
from jaxids.models.family import Layout, Values
from jaxids.population import Trainer, TrainerOptions, create_trainer
from jaxids.population.data import build_training_data
from jaxids.population.devices import Device, find_device
from jaxids.population.executables import request_executable
from jaxids.population.scoring import PopulationScorer
from jaxids.population.specs import Mode
from jaxids.recipes.loading import load_recipe
from jaxids.runs.folder import RunFolder
from jaxids.stages import pipeline

# The paper's search of CNNs, with as little as possible after it.
_RECIPE = "fw-cnn"
_ONLY_TUNE = {"tune.epochs": 1, "final.enabled": False, "final.challengers": 0}
_BEFORE_TUNE = ("prepare", "baseline")
LONG_SEARCH_GENERATIONS = 1000


def describe_device() -> tuple[str, bool]:
    """The device's name, and whether it is a GPU."""
    return find_device().name, jax.default_backend() == "gpu"


def measure_product_rate() -> float:
    multiply = jax.jit(jnp.matmul)

    def create_product(side: int) -> Operation:
        left, right = jax.random.normal(jax.random.key(0), (2, side, side))
        return lambda: multiply(left, right).block_until_ready()

    return measure_flops(create_product)


def draw_candidates(model: str, count: int, seed: int, ranges: dict | None = None) -> list[dict]:
    """Uniform draws from the family's default space, with `ranges` as under `tune.space`."""
    family = FAMILIES[model]
    space = family.space.override(ranges or {})
    positions = np.random.default_rng(seed).uniform(-1, 1, (count, space.size))
    values = jax.device_get(candidates.decode(family, space, positions))
    return candidates.unstack(family, space, values)


def read_workload(data: list[str], model: str, rows: int) -> Workload:
    """The very examples that a search of `data` trains and scores its candidates on."""
    recipe = load_recipe(_RECIPE, {"tune.model": model})
    dataset = pipeline.prepare_data(recipe, data, [])
    if len(dataset.train.labels) < rows:
        raise ValueError(f"{dataset.name} has only {len(dataset.train.labels):,} training rows.")
    encoder, classes = dataset.encoder, len(dataset.classes)
    layout = FAMILIES[model].layout(dataset.window, len(encoder.names), encoder.channels, classes)
    validation = subsample(dataset.validation, recipe.tune.validation_rows, recipe.seed)
    data = build_training_data(dataset.train, validation, classes, recipe.seed, rows)
    epoch, _ = data.get_batch(0, rows, rows)

    def examples(part: Part, chosen: np.ndarray | slice) -> Examples:
        inputs = part.rows[part.windows[chosen]].reshape(-1, layout.length, layout.channels)
        return Examples(inputs, part.labels[chosen].astype(np.int64))

    train = examples(dataset.train, np.asarray(epoch))
    return Workload(model, train, examples(validation, slice(None)), classes)


def time_trainer(
    workload: Workload, population: list[dict], is_warm: bool, turns: Turns | None = None
) -> Timing:
    """Score `population` from an empty cache, as a search's only generation.

    If `is_warm`, plan as for a long search and time a second pass. `turns` lets several processes
    compile at once, and then be timed one at a time.
    """
    started = time.perf_counter()
    trainer, values = build_trainer(
        workload, population, find_device(), LONG_SEARCH_GENERATIONS if is_warm else 1
    )
    trainer.start_compiling()
    if not is_warm:
        return _time_scoring(trainer, values, started)
    if trainer.spec.mode == "fused":
        for signature in trainer.list_signatures():
            request_executable(signature).result()
    compile_seconds = time.perf_counter() - started
    with turns.take_turn() if turns else contextlib.nullcontext():
        _time_scoring(trainer, values, started)
        timing = _time_scoring(trainer, values, time.perf_counter())
    return replace(timing, compile_seconds=compile_seconds if trainer.spec.is_gpu else None)


def time_populations(
    workload: Workload, populations: list[list[dict]], ranges: dict, mode: Mode
) -> list[tuple[Timing, Timing]]:
    """Each population from a cold start, and again. A process has one peak, so they must grow."""
    timings = []
    for population in populations:
        started = time.perf_counter()
        trainer, values = build_trainer(workload, population, find_device(mode), ranges=ranges)
        trainer.start_compiling()
        cold = _time_scoring(trainer, values, started)
        timings.append((cold, _time_scoring(trainer, values, time.perf_counter())))
    return timings


def score_candidates(
    workload: Workload, population: list[dict], seeds: list[int]
) -> list[dict[str, np.ndarray]]:
    """For each seed, the candidates' validation `error` and `loss`; NaN where they diverged."""
    results = []
    for seed in seeds:
        trainer, values = build_trainer(workload, population, find_device(), seed=seed)
        trainer.start_compiling()
        score = PopulationScorer(trainer).score_population(values).score
        results.append({"error": 1 - score.accuracy, "loss": score.loss})
    return results


def build_trainer(
    workload: Workload,
    population: list[dict],
    device: Device,
    generation_count: int = 1,
    seed: int = 0,
    ranges: dict | None = None,
) -> tuple[Trainer, Values]:
    """The buckets are planned from the family's space. The trainer does not see `population`."""
    family, layout = FAMILIES[workload.model], Layout(*workload.layout)
    splits = (_to_part(examples, workload) for examples in (workload.train, workload.validation))
    data = build_training_data(*splits, layout.classes, seed)
    options = TrainerOptions(
        device,
        layout,
        trial_count=len(population),
        generation_count=generation_count,
        precision=workload.precision,
    )
    trainer = create_trainer(family, family.space.override(ranges or {}), [data], options)
    return trainer, candidates.stack(family, population)


def time_search(data: list[str], settings: dict[str, Any], seconds: float) -> dict[str, Any]:
    """Search until a generation ends after `seconds`. There is no budget to shrink the rows."""
    log, marks = CompileLog(), []

    def on_trials(count: int, written: float) -> None:
        if not marks or marks[-1][1] < started + seconds:
            marks.append((count, written))
            if written >= started + seconds:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with tempfile.TemporaryDirectory() as folder:
        run, started = Path(folder, "run"), time.time()
        with contextlib.suppress(Interrupted), watching(run, on_trials):
            jaxids.search(data, recipe=_RECIPE, out=run, settings=_ONLY_TUNE | settings)
        count, ended = marks[-1]
        trials = jaxids.Result(run).trials.head(count)
        spent = RunFolder(run).read_manifest().seconds
    if not trials["status"].isin(["ok", "diverged"]).all():
        raise ValueError("Some candidates stopped early, so the peers would do more work.")
    preparing = sum(spent.get(activity, 0) for activity in _BEFORE_TUNE)
    is_complete = trials["generation"].max() + 1 == settings["tune.generations"]
    seconds = spent["tune"] if is_complete else ended - started - preparing
    names = list(FAMILIES[settings["tune.model"]].space.dimensions)
    workers = cpu_count() if find_device().mode == "cores" else 1
    return {
        "timing": Timing(seconds, trials["accuracy"].mean(), _peak_bytes()),
        "preparing": preparing,
        "compiling": log.between(started + preparing, ended, workers)._asdict(),
        # A peer need not train a candidate twice.
        "generations": [
            generation[names].to_dict("records")
            for _, generation in trials.drop_duplicates(names).groupby("generation")
        ],
    }


def follow_memory(settings: dict[str, Any]) -> list[dict[str, int]]:
    """Search the demo's rows, and take stock of the process as generations end."""
    log, process, stock = CompileLog(), psutil.Process(), []

    def on_trials(count: int, written: float) -> None:
        stock.append(
            {
                "trials": count,
                "resident_bytes": process.memory_info().rss,
                "loaded": len(get_backend().live_executables()),
                "compiled": len(log.finished),
                "arrays": len(jax.live_arrays()),
            }
        )

    with tempfile.TemporaryDirectory() as folder:
        run, chosen = Path(folder, "run"), _ONLY_TUNE | settings
        with watching(run, on_trials):
            jaxids.search("demo", recipe=_RECIPE, out=run, settings=chosen, quiet=True)
    return stock


def _time_scoring(trainer: Trainer, values: Values, started: float) -> Timing:
    score = PopulationScorer(trainer).score_population(values).score
    seconds, accuracy = time.perf_counter() - started, float(np.nanmean(score.accuracy))
    bucket_count = len(set(trainer.plan.assign_buckets(values)))
    return Timing(seconds, accuracy, _peak_bytes(), bucket_count)


def _peak_bytes() -> int:
    on_device = (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    return on_device or peak_resident_bytes()


def _to_part(examples: Examples, workload: Workload) -> Part:
    """An LSTM's example is a window of rows, and any other is one flat row."""
    count, length, _ = examples.inputs.shape
    window = length if FAMILIES[workload.model].recurrent else 1
    windows = np.arange(count * window, dtype=np.int32).reshape(count, window)
    rows = examples.inputs.reshape(count * window, -1)
    return Part(rows, windows, examples.labels.astype(np.int32), np.ones(count, np.float32))
