"""Guess what a study's cells will cost, from the trainer's cost model and the data's size."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxids.data.dataset import Dataset
from jaxids.models import candidates
from jaxids.population import Schedule, TrainerOptions, plan_search
from jaxids.population.devices import Device, find_device
from jaxids.recipes.schema import Recipe
from jaxids.stages.networks import family_and_space
from jaxids.study.folder import StudyFolder
from jaxids.study.identity import BASELINE, key_of
from jaxids.study.plan import Cell, Plan
from jaxids.study.running import prepared
from jaxids.study.sharing import SharedStages
from jaxids.study.variants import is_searched

_RUN_SECONDS = 0.5  # to score the test rows and write a run's files
_CHECKPOINT_SECONDS = 0.02
_CLASSICAL_SECONDS_A_ROW = 1e-4
_TREE_SECONDS_A_COLUMN = 4e-3  # for each class, however few the rows


class Size(NamedTuple):
    """Of a dataset, without its arrays."""

    train: int
    validation: int
    window: int
    columns: int
    channels: int
    classes: int
    folds: int

    @classmethod
    def of(cls, dataset: Dataset) -> "Size":
        rows, encoder = (len(dataset.train.labels), len(dataset.validation.labels)), dataset.encoder
        shape = (dataset.window, len(encoder.names), encoder.channels, len(dataset.classes))
        return cls(*rows, *shape, len(dataset.folds) or 1)


class Forecast(NamedTuple):
    cell: Cell
    state: str
    shared: list[str]  # stages that it takes from other cells
    seconds: float


def forecast_cells(plan: Plan, folder: StudyFolder) -> Iterator[Forecast]:
    """Each dataset is read for one seed, since the others' sizes are much the same."""
    store = SharedStages(folder.stages)
    seen: set[str] = set()
    sizes: dict[str, Size] = {}
    for cell in plan.cells:
        if folder.is_done(cell.key):
            yield Forecast(cell, "done", [], 0.0)
            continue
        data, recipe = cell.data, cell.recipe
        kind = key_of(data.sources, data.test, recipe.data.model_dump(), recipe.tune.model)
        if kind not in sizes:
            sizes[kind] = Size.of(prepared(data))
        shared = [stage for stage, key in cell.stages.items() if key in seen or store.has(key)]
        device = find_device(recipe.engine.mode, recipe.engine.memory)
        own = [stage for stage in cell.stages if stage not in shared]
        seconds = sum(_stage_seconds(stage, recipe, sizes[kind], device) for stage in own)
        seconds += sizes[kind].train * _CLASSICAL_SECONDS_A_ROW if cell.classical else _RUN_SECONDS
        # Executables serve other seeds too, until a selection changes the number of columns.
        selection = recipe.select.features == "inputs" and cell.stages.get("select")
        executables = key_of(kind, selection, recipe.tune.enabled)
        if not cell.classical and executables not in seen:
            seconds += device.rates.compile_seconds
        seen.update(cell.stages.values(), () if cell.classical else [executables])
        yield Forecast(cell, "failed" if folder.outcome(cell.key) else "to run", shared, seconds)


def _stage_seconds(stage: str, recipe: Recipe, size: Size, device: Device) -> float:
    if stage == BASELINE:
        floor = size.classes * size.columns * _TREE_SECONDS_A_COLUMN
        return floor + size.train * _CLASSICAL_SECONDS_A_ROW
    if stage == "final":
        final, tuned = recipe.final, recipe.tune.enabled
        epochs = final.epochs if final.enabled else recipe.tune.epochs
        # Most challengers retire within a few epochs.
        networks = recipe.networks + tuned * np.sqrt(final.challengers)
        training = _training_seconds(
            recipe, size, device, (round(networks), 1), epochs, size.train, tuned
        )
        return training + epochs * _CHECKPOINT_SECONDS
    companions = len(recipe.ensemble.companions) * (stage == "ensemble")
    seconds = companions * size.train * _CLASSICAL_SECONDS_A_ROW
    if stage == "ensemble" or not is_searched(recipe, stage):
        return seconds
    settings = getattr(recipe, stage)
    evaluations = settings.population * settings.generations * size.folds
    rows = min(settings.rows, size.train) if settings.rows > 1 else settings.rows * size.train
    if stage == "select" and settings.method == "knn":
        pairs = rows * min(settings.validation_rows, size.validation)
        return evaluations * pairs * size.columns / device.rates.flops
    is_tune = stage == "tune"
    counts = (settings.population, settings.generations * size.folds)
    training = _training_seconds(recipe, size, device, counts, settings.epochs, rows, is_tune)
    return training + settings.generations * _CHECKPOINT_SECONDS


def _training_seconds(
    recipe: Recipe,
    size: Size,
    device: Device,
    counts: tuple[int, int],
    epochs: int,
    rows: float,
    is_tuned: bool,
) -> float:
    """Estimate `counts` (trials, generations) from the whole space, or else of untuned networks."""
    family, space = family_and_space(recipe)
    options = TrainerOptions(
        device,
        family.layout(size.window, size.columns, size.channels, size.classes),
        Schedule(epochs),
        *counts,
        precision=recipe.engine.precision,
        max_bucket_count=recipe.engine.max_shapes,
    )
    untuned = candidates.stack(family, [candidates.untuned(family, space)] * counts[0])
    plan = plan_search(
        family, space if is_tuned else untuned, options, math.ceil(rows), size.validation
    )
    # The first bucket is counted once for each group of tasks that share executables.
    return counts[1] * plan.generation_seconds + plan.compile_seconds * (len(plan.buckets) > 1)
