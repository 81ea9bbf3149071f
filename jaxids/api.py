"""Search, resume and load. The heavy libraries load late, so a mistake is reported at once."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxids.errors import InputError, Interrupted
from jaxids.files import read_versioned
from jaxids.recipes import DEFAULT_RECIPE
from jaxids.recipes.loading import load_recipe, validate
from jaxids.recipes.schema import SEARCHING_STAGES, Recipe
from jaxids.runs.earlier import best_configurations, recipe_like
from jaxids.runs.folder import Manifest, RunFolder
from jaxids.runs.inputs import note_sources, require_same_rows, stored_sources
from jaxids.runs.trust import code_named_in
from jaxids.terminal import Reporter

if TYPE_CHECKING:
    import pandas as pd

    from jaxids.data.dataset import Dataset
    from jaxids.data.sources import Source
    from jaxids.detector.detector import Detector

    type Data = Source | list[Source]

# What `resume` asks of a finished run that is given time but no number of generations.
_AS_MANY_AS_FIT = 1_000_000


@dataclass(frozen=True)
class Result:
    """A finished run."""

    folder: Path
    trust_code: bool = field(default=False, compare=False, repr=False)

    @property
    def summary(self) -> dict[str, Any]:
        """The content of `result.json`."""
        return read_versioned(RunFolder(self.folder).result)

    @property
    def trials(self) -> pd.DataFrame:
        import pandas as pd

        return pd.read_csv(RunFolder(self.folder).trials)

    @property
    def detector(self) -> Detector:
        return load(self.folder, self.trust_code)


def search(
    data: Data,
    *,
    recipe: str | Path | None = None,
    test: Data | None = None,
    label: str | None = None,
    out: str | Path | None = None,
    population: int | None = None,
    generations: int | None = None,
    budget: str | float | None = None,
    seed: int | None = None,
    memory: str | int | None = None,
    max_fpr: float | None = None,
    start_from: str | Path | None = None,
    paper_protocol: bool = False,
    settings: Mapping[str, Any] | None = None,
    quiet: bool = False,
    extras: bool = True,
) -> Result:
    """Find a detector for `data`, and write a run folder.

    Args:
        data: A file, a folder, `"demo"`, a DataFrame or an `(X, y)` pair, or a list of them.
        recipe: A built-in recipe's name, or a TOML file. By default, what `start_from` was asked
            for, or else the default recipe.
        test: Rows to score as given, in place of a share of `data`.
        label: The label's column, if it is not recognised.
        out: A new or empty folder. By default, one under `runs/` named after the time.
        population: Candidates in a generation, for every searching stage.
        generations: Ask/tell rounds, for every searching stage.
        budget: Wall time, such as `"10m"` or seconds. `"none"` lifts the recipe's own.
        memory: A limit for the candidates in training, such as `"6GB"` or bytes.
        max_fpr: The share of benign validation rows that may raise an alarm.
        start_from: An earlier run or detector, whose best configurations are tried first.
        paper_protocol: Use the paper's own columns, classes and split, leaks included.
        settings: Overrides of any recipe key, such as `{"tune.model": "lstm"}`.
        extras: Whether to write the report, and to measure the features' importance.

    Raises:
        InputError: The message names the mistake and its mend.
    """
    started = time.monotonic()
    shorthand = {"data.label": label, "budget": budget, "seed": seed, "engine.memory": memory}
    shorthand["max_fpr"] = max_fpr
    for stage in SEARCHING_STAGES:
        shorthand |= {f"{stage}.population": population, f"{stage}.generations": generations}
    overrides = shorthand | dict(settings or {})
    if recipe is None and start_from is not None:
        asked = recipe_like(start_from, overrides, paper_protocol)
    else:
        asked = load_recipe(recipe or DEFAULT_RECIPE, overrides, paper_protocol)
    chosen = asked
    if start_from is not None and overrides.get("tune.start") is None:
        chosen = _starting_from(start_from, asked)
    folder = RunFolder(Path(out or f"runs/{datetime.now():%Y%m%d-%H%M%S}-{os.getpid()}"))
    folder.require_vacant()

    from jaxids.gpu import require_backend
    from jaxids.stages.pipeline import prepare_data, resolve

    require_backend()
    chosen = resolve(chosen)
    dataset = prepare_data(chosen, _listed(data), _listed(test))
    manifest = Manifest.begun(dataset, chosen, asked)
    note_sources(manifest, folder, _listed(data), _listed(test))
    with folder.locked():
        folder.require_vacant()  # another search may have taken it while the data was read
        try:
            _carry_out(chosen, dataset, folder, manifest, started, quiet, extras)
        except InputError:
            folder.discard_if_untrained()
            raise
    return Result(folder.path, trust_code=True)


def resume(
    run: str | Path,
    *,
    generations: int | None = None,
    budget: str | float | None = None,
    memory: str | int | None = None,
    data: Data | None = None,
    test: Data | None = None,
    trust_code: bool = False,
    quiet: bool = False,
) -> Result:
    """Continue a run that was stopped, or extend one that has finished.

    Args:
        generations: A new total for `tune`, or for `select` if nothing is tuned.
        budget: Wall time for this call. By default, what is left of the run's own budget.
        data: The same rows, if they have moved or were not read from files. Likewise `test`.
        trust_code: Import an optimizer, model or fitness that the run names as `module:Name`.
    """
    started = time.monotonic()
    folder = RunFolder(Path(run))
    folder.require_run()
    asked = {"budget": budget, "engine": _given({"memory": memory})}
    change = validate({**_given(asked), "tune": _given({"generations": generations})})
    with folder.locked():
        manifest = folder.read_manifest()
        recipe = folder.read_recipe(manifest)
        if generations is not None or budget is not None:
            recipe = _extended(recipe, manifest, generations, change.budget)
        elif manifest.finished:
            if not folder.report.exists():  # it is written last
                from jaxids.report.run_page import write_run_report

                write_run_report(folder.path)
            return Result(folder.path, trust_code)
        if not trust_code and (named := next(code_named_in(recipe.to_table()), None)):
            raise InputError(
                f"{folder.recipe} has {named[0]} = {named[1]!r}, and importing that runs its "
                "code. If you trust it, add --trust-code."
            )
        if memory is not None:
            recipe = recipe.with_settings("engine", memory=change.engine.memory)
        sources = stored_sources(manifest, folder, "data") if data is None else _listed(data)
        test_sources = stored_sources(manifest, folder, "test") if test is None else _listed(test)

        from jaxids.gpu import require_backend
        from jaxids.stages.pipeline import prepare_data

        require_backend()
        dataset = prepare_data(recipe, sources, test_sources)
        require_same_rows(manifest, folder, dataset)
        note_sources(manifest, folder, sources, test_sources)
        _carry_out(recipe, dataset, folder, manifest, started, quiet)
    return Result(folder.path, trust_code)


def load(run: str | Path, trust_code: bool = False) -> Detector:
    """Open the detector of a run, or a `detector/` folder that was copied alone.

    Args:
        trust_code: Import a model that the detector names as `module:Name`.
    """
    from jaxids.detector.storage import load_detector

    return load_detector(Path(run), trust_code)


def _carry_out(
    recipe: Recipe,
    dataset: Dataset,
    folder: RunFolder,
    manifest: Manifest,
    started: float,
    quiet: bool,
    extras: bool = True,
) -> None:
    from jaxids.stages.pipeline import carry_out

    try:
        carry_out(recipe, dataset, folder, manifest, started, Reporter(quiet), extras)
    except KeyboardInterrupt:
        raise Interrupted(folder.path) from None


def _starting_from(run: str | Path, recipe: Recipe) -> Recipe:
    """A configuration is left out if its model is code that `recipe` does not itself name."""
    table = recipe.to_table()
    trusted = {name for _, name in code_named_in(table)}
    table["tune"]["start"] = [
        configuration
        for configuration in best_configurations(run)
        if all(name in trusted for _, name in code_named_in(configuration))
    ]
    return validate(table, f"{run}: ")


def _extended(
    recipe: Recipe, manifest: Manifest, generations: int | None, seconds: float | None
) -> Recipe:
    """Give a run more to do. New generations without new time run without a budget."""
    stage = recipe.extendable_stage
    if stage is None and generations is not None:
        raise InputError("This run has no search that more generations could extend.")
    if stage is not None and (generations is not None or manifest.finished):
        manifest.asked_generations[stage] = generations or _AS_MANY_AS_FIT
        if generations is not None:
            recipe = recipe.with_settings(stage, generations=generations)
    manifest.extensions += 1
    manifest.seconds_before_extension = dict(manifest.seconds)
    manifest.finished = False
    budget = seconds and seconds + sum(manifest.seconds.values())
    return recipe.model_copy(update={"budget": budget})


def _given(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}


def _listed(data: Data | None) -> list[Source]:
    if data is None:
        return []
    return data if isinstance(data, list) else [data]
