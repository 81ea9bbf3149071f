"""Keys for data, stages and cells. Equal keys mean equal work, whatever it is called."""

import hashlib
import importlib.metadata
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxids.data.sources import File, expand
from jaxids.models import family_named
from jaxids.recipes.schema import Recipe, StageName

BASELINE = "baseline"  # the boosted trees that every run fits before its stages
SEARCH_SETTINGS = (
    "optimizer",
    "optimizer_options",
    "population",
    "generations",
    "stop_when_converged",
)

_KEY_LENGTH = 16
_NO_EFFECT = ("description", "paper_protocol")


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:_KEY_LENGTH]


def contents_key(sources: Sequence[str], data_folder: Path) -> str:
    """Of the tables' bytes and of their names within `data_folder`, which may hold the labels."""
    tables = []
    for origin in expand(sources, []):
        if isinstance(origin, File):
            with origin.location.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            tables.append((os.path.relpath(origin.path, data_folder), digest))
        else:
            tables.append((origin.name, ""))
    return key_of(importlib.metadata.version("jaxids"), tables)


def data_key(contents: str, recipe: Recipe) -> str:
    """Of the prepared arrays."""
    window = recipe.data.window or ("default", family_named(recipe.tune.model).window)
    return key_of(contents, recipe.seed, recipe.data.model_dump(mode="json"), window)


def stage_keys(data: str, recipe: Recipe) -> dict[str, str]:
    """For each stage in turn, a key of the data and of all that was read up to its end."""
    keys = {BASELINE: key_of(data, recipe.baseline_rows)}
    for stage in recipe.stages:
        keys[stage] = key_of(list(keys.values()), stage, _read_by(stage, recipe))
    return keys


def effective_settings(recipe: Recipe) -> dict[str, Any]:
    """Every setting that can change a result, under keys such as `tune.space`."""
    settings: dict[str, Any] = {}
    for name, value in recipe.to_table().items():
        if name not in _NO_EFFECT:
            is_section = isinstance(value, dict)
            settings |= (
                {f"{name}.{k}": v for k, v in value.items()} if is_section else {name: value}
            )
    unread = [f"{stage}." for stage in ("select", "ensemble") if stage not in recipe.stages]
    if not recipe.tune.enabled:  # the rest of `tune` still describes the network
        unread += [f"tune.{name}" for name in SEARCH_SETTINGS]
    return {key: value for key, value in settings.items() if not key.startswith(tuple(unread))}


def _read_by(stage: StageName, recipe: Recipe) -> dict[str, Any]:
    """Only what a stage surely ignores is left out, so a new setting cannot be shared wrongly."""
    settings = effective_settings(recipe)
    if stage == "select" and recipe.select.method != "network":
        return {key: value for key, value in settings.items() if key.startswith("select.")}
    later = recipe.stages[recipe.stages.index(stage) + 1 :]
    unread = ("protocol", "calibrate", "max_fpr", *(f"{name}." for name in later))
    if stage == "final":
        settings |= {"networks": recipe.networks, "method": recipe.ensemble.method}
    if stage == "select":  # masks are scored by the network that `tune` would start from
        settings |= {name: settings[f"tune.{name}"] for name in ("model", "space", "start")}
        unread += ("tune.",)
    return {key: value for key, value in settings.items() if not key.startswith(unread)}
