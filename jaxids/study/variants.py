"""Expand a study's variants into recipes for one dataset."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from jaxids.errors import InputError, unknown_name
from jaxids.recipes.loading import VOIDED_BY, flatten, load_recipe
from jaxids.recipes.schema import SEARCHING_STAGES, Recipe
from jaxids.stages.pipeline import resolve
from jaxids.study.file import CLASSICAL, UNTUNED_FAMILIES, DatasetEntry, StudyFile, VariantEntry

Overrides = Mapping[str, Any]

_REFUSED = {
    "seed": "List the study's `seeds` instead",
    "budget": "A budget makes the evaluations depend on the clock, so set populations and "
    "generations instead",
}


@dataclass(frozen=True)
class Variant:
    name: str
    recipe: Recipe
    classical: str | None = None
    """A scikit-learn baseline, which takes only the data and the selection from `recipe`."""


def variants_for(study: StudyFile, dataset: DatasetEntry) -> list[Variant]:
    """The variants in the file's order, and boosted trees last if the file lacks them."""
    entries = [(name, entry) for name, entry in study.variants.items() if entry.enabled]
    if "boosted-trees" not in (one.baseline for _, one in entries if one.features != "selected"):
        entries.append(("boosted trees", VariantEntry(baseline="boosted-trees")))
    variants = []
    for title, entry in entries:
        with placed(f"variant {title!r}"):
            for name, own in _expanded(title, entry):
                layers = (study.settings, dataset.settings, entry.settings, own)
                recipe = _recipe(entry.recipe or study.recipe, dataset.paper_protocol, layers)
                _check(entry, recipe)
                classical = entry.baseline if entry.baseline in CLASSICAL else None
                variants.append(Variant(name, recipe, classical))
    return variants


@contextlib.contextmanager
def placed(place: str) -> Iterator[None]:
    """Say where in the study a mistake was made."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _expanded(title: str, entry: VariantEntry) -> list[tuple[str, Overrides]]:
    if entry.baseline:
        own: dict[str, Any] = {"tune.enabled": False, "ensemble.enabled": False}
        own["select.enabled"] = entry.features == "selected"
        if entry.baseline in UNTUNED_FAMILIES:
            own["tune.model"] = UNTUNED_FAMILIES[entry.baseline]
        return [(title, own)]
    if entry.optimizers:
        key = f"{entry.stage}.optimizer"
        return [(f"{title}, {name}", {key: name}) for name in entry.optimizers]
    if entry.subsets:
        subsets = {
            "+".join(chosen) or "none": {f"{one}.enabled": one in chosen for one in entry.subsets}
            for size in range(len(entry.subsets) + 1)
            for chosen in itertools.combinations(entry.subsets, size)
        }
        for name in set(entry.skip).difference(subsets):
            raise unknown_name("subset", name, subsets)
        return [
            (f"{title}, {name}", own) for name, own in subsets.items() if name not in entry.skip
        ]
    return [(title, {})]


def _recipe(name: str, paper_protocol: bool, layers: tuple[Overrides, ...]) -> Recipe:
    """Apply each layer over the last. A new model or optimizer voids the old one's settings."""
    stated = flatten(load_recipe(name, paper_protocol=paper_protocol).to_table())
    overrides: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if key in _REFUSED:
                raise InputError(f"A study cannot set {key}. {_REFUSED[key]}.")
            stage, _, choice = key.partition(".")
            if choice in VOIDED_BY and value != overrides.get(key, stated.get(key)):
                void = tuple(f"{stage}.{table}" for table in VOIDED_BY[choice])
                overrides = {k: v for k, v in overrides.items() if not k.startswith(void)}
        overrides |= layer
    # Unless the study asks, no search stops early: its rivals would have had more evaluations.
    to_the_end = {f"{stage}.stop_when_converged": False for stage in SEARCHING_STAGES}
    recipe = load_recipe(name, to_the_end | overrides, paper_protocol)
    return resolve(recipe.model_copy(update={"budget": None}))


def _check(entry: VariantEntry, recipe: Recipe) -> None:
    if entry.features == "selected" and recipe.select.features != "inputs":
        raise InputError(
            'A baseline has no learned features to select. Set select.features = "inputs", or '
            'features = "all".'
        )
    if entry.optimizers and not is_searched(recipe, entry.stage):
        raise InputError(
            f"No optimizer runs in {entry.stage}. Turn its search on, or name another `stage`."
        )


def is_searched(recipe: Recipe, stage: str) -> bool:
    """Whether an optimizer has anything to do in `stage`."""
    ensemble = recipe.ensemble
    has_votes = recipe.networks + len(ensemble.companions) > 1
    has_search = {
        "select": recipe.select.method != "information-gain",
        "tune": True,
        "ensemble": ensemble.method == "swarm" and not ensemble.weights and has_votes,
    }
    return stage in recipe.stages and has_search.get(stage, False)
