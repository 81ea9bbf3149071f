"""Run one cell, in this process or on a worker, from whatever has been done before."""

import functools
import itertools
import time
import traceback
from pathlib import Path
from typing import Any

import jax
import pandas as pd

from jaxids.analysis.metrics import classification_metrics
from jaxids.compilation_cache import enable_compilation_cache
from jaxids.data.dataset import Dataset
from jaxids.data.selection import with_columns
from jaxids.errors import InputError
from jaxids.files import read_versioned
from jaxids.recipes.loading import flatten
from jaxids.recipes.schema import Recipe
from jaxids.runs.folder import Manifest, RunFolder
from jaxids.runs.inputs import note_sources
from jaxids.stages.pipeline import carry_out, prepare_data
from jaxids.study.classical import classical_probabilities
from jaxids.study.folder import Outcome, StudyFolder
from jaxids.study.identity import BASELINE
from jaxids.study.plan import Cell, Data
from jaxids.study.sharing import Record, SharedStages
from jaxids.terminal import Reporter

# JAX keeps every executable that it has run, and Linux limits a process's memory maps. Those that
# are needed again come back from the cache on disk.
_CELLS_BETWEEN_UNLOADING = 24
_cells_begun = itertools.count(1)


def run_cell(cell: Cell, study: Path, quiet: bool) -> Outcome:
    """A failure is an outcome too, so that the other cells go on."""
    folder = StudyFolder(study)
    enable_compilation_cache()
    if next(_cells_begun) % _CELLS_BETWEEN_UNLOADING == 0:
        jax.clear_caches()
    try:
        if not folder.index.exists():
            raise InputError(f"This worker cannot see {study}. Put the study on a shared disk.")
        dataset = prepared(cell.data)
        scored = _score_classical if cell.classical else _score_recipe
        outcome = scored(cell, dataset, folder, Reporter(quiet))
    except Exception as error:
        return failure(error)
    if not cell.data.test:  # a test file is not drawn from the training rows, so nothing overlaps
        rows = dataset.split_table()["part"].value_counts()
        outcome.test_to_training = float(rows["test"] / (rows["train"] + rows["validation"]))
    outcome.synthetic = dataset.synthetic
    return outcome


def failure(error: BaseException) -> Outcome:
    if isinstance(error, InputError):
        return Outcome(error=_storable(str(error)))
    trace = "".join(traceback.format_exception(error))
    return Outcome(error=_storable(f"{type(error).__name__}: {error}"), traceback=_storable(trace))


@functools.lru_cache(maxsize=1)
def prepared(data: Data) -> Dataset:
    return prepare_data(data.recipe, data.sources, data.test)


def _score_recipe(cell: Cell, dataset: Dataset, study: StudyFolder, reporter: Reporter) -> Outcome:
    run = RunFolder(study.cell(cell.key))
    result = _finish_run(cell, cell.recipe, dataset, run, SharedStages(study.stages), reporter)
    stages = result["stages"]
    return Outcome(
        test=_scalars(result["test"]),
        features=len(stages.get("select", {}).get("columns", dataset.encoder.names)),
        **_effort(cell.recipe, stages),
        curves=_curves(run),
        seconds=result["seconds"]["total"],
    )


def _score_classical(
    cell: Cell, dataset: Dataset, study: StudyFolder, reporter: Reporter
) -> Outcome:
    assert cell.classical
    shared, names = SharedStages(study.stages), dataset.encoder.names
    selection = Record({"columns": names}, 0.0)
    if key := cell.stages.get("select"):
        if not shared.has(key):  # no recipe of the study selects, so the briefest run must
            brief = cell.recipe.with_settings("final", enabled=True, epochs=1)
            run = RunFolder(study.cell(cell.key) / "selection")
            _finish_run(cell, brief, dataset, run, shared, reporter)
        selection = shared.record(key) or selection
    columns = [names.index(name) for name in selection.summary["columns"]]

    is_runs_own = cell.classical == "boosted-trees" and key is None
    fitted = shared.record(cell.stages[BASELINE]) if is_runs_own else None
    if fitted is None:
        started = time.monotonic()
        train, test = (with_columns(part, columns) for part in (dataset.train, dataset.test))
        count = len(dataset.classes)
        answers = classical_probabilities(cell.classical, train, test, count, cell.recipe)
        classes = (dataset.classes, dataset.benign, dataset.unseen_classes)
        metrics = classification_metrics(test.labels, answers, *classes)
        fitted = Record(metrics, time.monotonic() - started)
    return Outcome(
        test=_scalars(fitted.summary),
        features=len(columns),
        **_effort(cell.recipe, {"select": selection.summary}),
        seconds=selection.seconds + fitted.seconds,
    )


def _finish_run(
    cell: Cell,
    recipe: Recipe,
    dataset: Dataset,
    run: RunFolder,
    shared: SharedStages,
    reporter: Reporter,
) -> dict[str, Any]:
    """Start or resume a run with the stages that others have finished, and share its own."""
    with run.locked(wait=True):  # a worker may still be running it for a command that was stopped
        run.checkpoints.mkdir(exist_ok=True)
        manifest = run.read_manifest() if run.holds_run else Manifest.begun(dataset, recipe, recipe)
        note_sources(manifest, run, cell.data.sources, cell.data.test)
        for stage, key in cell.stages.items():
            shared.lend(key, run.checkpoints / stage)
            if record := shared.record(key):  # a cell's time is what it would take alone
                manifest.seconds.setdefault(stage, record.seconds)
        try:
            if not manifest.finished:
                carry_out(recipe, dataset, run, manifest, time.monotonic(), reporter, extras=False)
        except Exception:
            begun = [stage for stage in cell.stages if (run.checkpoints / stage).exists()]
            for stage in begun[:-1]:  # these ended, and the mended variant will want them
                shared.keep(cell.stages[stage], run.checkpoints / stage)
            raise
        result = read_versioned(run.result)
        summaries = {BASELINE: result["baseline"], **result["stages"]}
        for stage, key in cell.stages.items():
            record = Record(summaries.get(stage, {}), result["seconds"][stage])
            shared.keep(key, run.checkpoints / stage, record)
    return result


def _scalars(metrics: dict[str, Any]) -> dict[str, Any]:
    return flatten({name: value for name, value in metrics.items() if name != "confusion"})


def _effort(recipe: Recipe, summaries: dict[str, Any]) -> dict[str, Any]:
    searches = {stage: one for stage, one in summaries.items() if "candidates" in one}
    return {
        "evaluations": {stage: one["candidates"] for stage, one in searches.items()},
        "stopped_early": [
            stage
            for stage, one in searches.items()
            if one["generations"] < getattr(recipe, stage).generations
        ],
    }


def _curves(run: RunFolder) -> dict[str, list[tuple[int, float]]]:
    curves = {}
    for stage, trials in pd.read_csv(run.trials).groupby("stage", sort=False):
        fitness = trials.groupby("generation")["fitness"]
        best = fitness.min().cummin().ffill().set_axis(fitness.size().cumsum())
        curves[str(stage)] = list(best.dropna().items())
    return curves


def _storable(text: str) -> str:
    """A file's name may hold bytes that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()
