"""Turn a study's file into cells: one piece of work for each dataset, variant and seed."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from jaxids.analysis.metrics import classification_metrics
from jaxids.data.sources import DEMO
from jaxids.errors import InputError, unknown_name
from jaxids.recipes.schema import Precision, Recipe
from jaxids.study.fairness import made_fair
from jaxids.study.file import DATA_FOLDER_VARIABLE, DatasetEntry, StudyFile
from jaxids.study.folder import Index, Place
from jaxids.study.identity import (
    BASELINE,
    contents_key,
    data_key,
    effective_settings,
    key_of,
    stage_keys,
)
from jaxids.study.variants import Variant, placed, variants_for


@dataclass(frozen=True)
class Data:
    """What `prepare_data` needs. Equal ones give the same arrays."""

    key: str
    sources: list[str] = field(compare=False)
    test: list[str] = field(compare=False)
    recipe: Recipe = field(compare=False)


@dataclass(frozen=True)
class Cell:
    key: str
    title: str
    data: Data
    recipe: Recipe
    classical: str | None
    stages: dict[str, str]
    """The keys of the stages that it needs, which other cells may need too."""


@dataclass(frozen=True)
class Plan:
    index: Index
    cells: list[Cell]
    """Each once, in an order that prepares any data once."""


def plan_study(study: StudyFile, file: Path, default_precision: Precision | None = None) -> Plan:
    places: list[Place] = []
    cells: dict[str, Cell] = {}
    contents: dict[tuple[str, ...], str] = {}
    for name, dataset in study.datasets.items():
        if not dataset.enabled:
            continue
        with placed(f"{file}, dataset {name!r}"):
            variants = made_fair(variants_for(study, dataset))
            sources, test = _sources(study, dataset)
            for tables in {tuple(sources), tuple(test)}.difference(contents):
                contents[tables] = contents_key(tables, study.data_folder)
        tables_key = key_of(contents[tuple(sources)], contents[tuple(test)])
        for seed in study.seeds:
            of_seed = []
            for variant in variants:
                recipe = variant.recipe.model_copy(update={"seed": seed})
                precision = recipe.engine.precision or default_precision
                recipe = recipe.with_settings("engine", precision=precision)
                data = Data(data_key(tables_key, recipe), sources, test, recipe)
                cell = _cell(f"{name} / {variant.name} / seed {seed}", data, variant)
                of_seed.append(cell)
                places.append(Place(name, recipe.protocol, variant.name, seed, cell.key))
            # Classical baselines go last, to take what the runs before them have found.
            for cell in sorted(of_seed, key=lambda cell: (cell.data.key, bool(cell.classical))):
                cells.setdefault(cell.key, cell)
    with placed(str(file)):
        _check_metrics(study.metrics)
        reference = study.reference or places[0].variant
        if reference not in (names := {place.variant for place in places}):
            raise unknown_name("reference variant", reference, names)
    index = Index(
        title=study.title,
        metrics=study.metrics,
        reference=reference,
        places=places,
        default_precision=default_precision,
    )
    return Plan(index, list(cells.values()))


def _sources(study: StudyFile, dataset: DatasetEntry) -> tuple[list[str], list[str]]:
    def located(name: str) -> str:
        if name == DEMO:
            return name
        path = study.data_folder / Path(name).expanduser()
        if not path.exists():
            raise InputError(
                f"{path}: no such file or folder. Check the path, or point "
                f"{DATA_FOLDER_VARIABLE} at the folder that holds {name}."
            )
        return str(path)

    return list(map(located, dataset.data)), list(map(located, dataset.test))


def _cell(title: str, data: Data, variant: Variant) -> Cell:
    recipe, stages = data.recipe, stage_keys(data.key, data.recipe)
    if not variant.classical:
        key = key_of(data.key, effective_settings(recipe))
        return Cell(key, title, data, recipe, None, stages)
    stages = {name: key for name, key in stages.items() if name in (BASELINE, "select")}
    key = key_of(stages, variant.classical, recipe.ensemble.trees, recipe.ensemble.svm_rows)
    return Cell(key, title, data, recipe, variant.classical, stages)


def _check_metrics(metrics: tuple[str, ...]) -> None:
    example = classification_metrics([0, 1], np.eye(2), ["CLASS", "other"], 0)
    known = [name for name, value in example.items() if isinstance(value, float)]
    known += [f"per_class.CLASS.{name}" for name in example["per_class"]["CLASS"]]
    for metric in metrics:
        if re.sub(r"^per_class\..+\.", "per_class.CLASS.", metric) not in known:
            raise unknown_name("metric", metric, known)
