"""What makes a comparison fair: the same splits, equal evaluations, and random search."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence

from jaxids.errors import InputError
from jaxids.recipes.schema import SEARCHING_STAGES, Recipe, StageName
from jaxids.study.identity import SEARCH_SETTINGS, effective_settings
from jaxids.study.variants import Variant, is_searched

_RANDOM = "random"
# These act after the rows have been split. Any other data setting may move a row.
_AFTER_THE_SPLIT = {
    *("encoding", "bins", "impute", "iqr_clip", "categories", "max_categories"),
    *("window", "smote", "folds", "max_repeat_weight"),
}


def made_fair(variants: Sequence[Variant]) -> list[Variant]:
    """Refuse an unfair comparison, and add random search wherever optimizers are compared."""
    _require_one_split(variants)
    fair = list(variants)
    for rivals in _differing_only_in_search(variants):
        contested = [
            stage
            for stage in SEARCHING_STAGES
            if is_searched(rivals[0].recipe, stage)
            and len({getattr(one.recipe, stage).optimizer for one in rivals}) > 1
        ]
        for stage in contested:
            _require_equal_evaluations(rivals, stage)
            if all(getattr(one.recipe, stage).optimizer != _RANDOM for one in rivals):
                fair.insert(fair.index(rivals[-1]) + 1, _random_search(rivals, stage, fair))
    for name, count in Counter(variant.name for variant in fair).items():
        if count > 1:
            raise InputError(f"Two variants are named {name!r}. Rename one.")
    return fair


def _require_one_split(variants: Sequence[Variant]) -> None:
    first = variants[0]
    for other in variants[1:]:
        for key, value in first.recipe.data.model_dump(exclude=_AFTER_THE_SPLIT).items():
            if value != getattr(other.recipe.data, key):
                raise InputError(
                    f"{first.name!r} and {other.name!r} differ in data.{key}, so they would not "
                    "share their splits. Set it for the study or for a dataset."
                )


def _differing_only_in_search(variants: Sequence[Variant]) -> list[list[Variant]]:
    groups = defaultdict(list)
    for variant in variants:
        if not variant.classical:
            settings = effective_settings(variant.recipe)
            rest = {
                k: v for k, v in settings.items() if k.rpartition(".")[2] not in SEARCH_SETTINGS
            }
            groups[json.dumps(rest, sort_keys=True)].append(variant)
    return list(groups.values())


def _require_equal_evaluations(rivals: Sequence[Variant], stage: StageName) -> None:
    def evaluations(variant: Variant) -> int:
        settings = getattr(variant.recipe, stage)
        return settings.population * settings.generations

    first = rivals[0]
    for other in rivals:
        if evaluations(other) != evaluations(first):
            raise InputError(
                f"{first.name!r} has {evaluations(first):,} evaluations in {stage} and "
                f"{other.name!r} has {evaluations(other):,}. Give rival optimizers the same "
                "product of population and generations."
            )
        if getattr(other.recipe, stage).stop_when_converged:
            raise InputError(
                f"{other.name!r} could stop {stage} before its rivals do. "
                f"Remove {stage}.stop_when_converged."
            )


def _random_search(rivals: Sequence[Variant], stage: StageName, known: list[Variant]) -> Variant:
    # Not the first in the file, or reordering the file could change the control.
    model = min(rivals, key=lambda one: _as_text(one.recipe))
    name = f"{model.name.rpartition(', ')[0] or model.name}, {_RANDOM}"
    is_taken = any(variant.name == name for variant in known)
    recipe = model.recipe.with_settings(stage, optimizer=_RANDOM, optimizer_options={})
    return Variant(f"{name} {stage}" if is_taken else name, recipe)


def _as_text(recipe: Recipe) -> str:
    return json.dumps(effective_settings(recipe), sort_keys=True)
