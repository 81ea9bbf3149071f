"""What a new search takes from an earlier run. Nothing that the run names is imported."""

import contextlib
import csv
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomli_w

from jaxids.errors import InputError, resume_command
from jaxids.files import read_versioned
from jaxids.recipes import DEFAULT_RECIPE
from jaxids.recipes.loading import load_recipe, validate
from jaxids.recipes.schema import Recipe
from jaxids.runs.folder import RunFolder
from jaxids.runs.trials import OUTCOME_COLUMNS
from jaxids.runs.trust import code_named_in

_DESCRIPTION = "detector.json"


def best_configurations(run: str | Path, count: int = 8) -> list[dict[str, Any]]:
    """The final networks' configurations, then the best distinct trials'. Each has a `model`.

    `run` may be unfinished, or a bare detector's folder.
    """
    folder = RunFolder(Path(run))
    descriptions = [path / _DESCRIPTION for path in (folder.path, folder.detector)]
    description = next(filter(Path.exists, descriptions), None)
    if description is None and not folder.holds_run:
        raise InputError(f"{run} holds no run or detector. Give --from a folder of either.")
    found = list(_networks(read_versioned(description).get("members"))) if description else []
    if folder.holds_run and folder.trials.exists():
        found += _best_trials(folder)
    distinct = {repr(sorted(one.items())): one for one in found}
    if not distinct:
        raise InputError(
            f"{run} has no trained network or scored trial to start from. "
            f"Go on with `{resume_command(folder.path)}`, or leave --from out."
        )
    return list(distinct.values())[:count]


def recipe_like(run: str | Path, overrides: Mapping[str, Any], paper_protocol: bool) -> Recipe:
    """The recipe that `run` was asked for, before a budget shrank it, under new `overrides`."""
    folder = RunFolder(Path(run))
    if not folder.holds_run:
        return load_recipe(DEFAULT_RECIPE, overrides, paper_protocol)
    manifest = folder.read_manifest()
    asked = validate(manifest.asked or manifest.recipe, f"{folder.manifest}: ").to_table()
    if asked["protocol"] == "paper" and not paper_protocol:
        raise InputError(
            f"{run} used its paper's protocol, leaks included. Add --paper-protocol to do the "
            "same, or name a --recipe."
        )
    del asked["engine"]  # it suited that run's machine
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "recipe.toml")
        path.write_text(tomli_w.dumps(asked), encoding="utf-8")
        recipe = load_recipe(path, overrides, paper_protocol)
    given = {name for _, name in code_named_in(overrides)}
    for key, name in code_named_in(recipe.to_table()):
        if name not in given:
            raise InputError(
                f"{run} has {key} = {name!r}, and importing that runs its code. If you trust it, "
                f"repeat it with --set {key}={name}. Or name a --recipe."
            )
    return recipe


def _networks(member: Any) -> Iterator[dict[str, Any]]:
    """A network may lie inside another member, as KNN's does."""
    if not isinstance(member, dict):
        return
    if "model" in member and isinstance(member.get("configuration"), dict):
        yield {"model": member["model"], **member["configuration"]}
    for part in member.values():
        yield from _networks(part)


def _best_trials(folder: RunFolder) -> list[dict[str, Any]]:
    model = folder.read_manifest().recipe["tune"]["model"]
    try:
        with folder.trials.open(newline="", encoding="utf-8-sig") as file:
            # A row that is being appended lacks its last cells.
            rows = [row for row in csv.DictReader(file) if None not in row.values()]
        scored = [row for row in rows if row["stage"] == "tune" and row["fitness"]]
        scored.sort(key=lambda row: (row["status"] != "ok", float(row["fitness"])))
    except (KeyError, ValueError, csv.Error) as error:
        raise InputError(
            f"{folder.trials} is damaged ({error!r}). Restore it from a copy, or delete it to "
            "start from the detector's networks alone."
        ) from None
    only_model = model if isinstance(model, str) else model[0]
    return [
        {"model": only_model}
        | {name: _value(cell) for name, cell in row.items() if cell and name not in OUTCOME_COLUMNS}
        for row in scored
    ]


def _value(cell: str) -> int | float | str:
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(cell)
    return cell
