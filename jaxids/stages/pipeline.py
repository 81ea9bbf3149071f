"""A recipe's stages, from prepared data to a finished run folder."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from jaxids.compilation_cache import enable_compilation_cache
from jaxids.data.dataset import Dataset, prepare
from jaxids.data.sources import Source
from jaxids.errors import InputError
from jaxids.files import replacing
from jaxids.gpu import unused_gpu_advice
from jaxids.models import candidates, family_named
from jaxids.optimizers import options_of
from jaxids.population.devices import find_device
from jaxids.population.executables import cancel_compilation, count_idle_cores
from jaxids.population.fitness import measure_named
from jaxids.recipes.schema import SEARCHING_STAGES, Recipe, StageName
from jaxids.report.run_page import write_run_report
from jaxids.runs.folder import Manifest, RunFolder
from jaxids.stages.calibration import check_max_fpr
from jaxids.stages.clock import Clock
from jaxids.stages.ensemble import ensemble
from jaxids.stages.final import final
from jaxids.stages.networks import family_and_space, starts
from jaxids.stages.results import baseline_answers, write_results
from jaxids.stages.run import Draft, Run
from jaxids.stages.searching import optimizer_of
from jaxids.stages.select import select
from jaxids.stages.tune import prepare_tune, tune
from jaxids.terminal import Reporter

STAGES: dict[StageName, Callable[[Run], None]] = {
    "select": select,
    "tune": tune,
    "final": final,
    "ensemble": ensemble,
}


def resolve(recipe: Recipe) -> Recipe:
    """Check the settings that only the models and optimizers can, and spell their defaults out."""
    find_device(recipe.engine.mode)
    recipe = recipe.with_settings("tune", space=family_and_space(recipe)[1].to_settings())
    starts(recipe)
    for stage in SEARCHING_STAGES:
        try:
            optimizer = optimizer_of(recipe, stage)
            if ":" not in (fitness := getattr(recipe, stage).fitness):
                measure_named(fitness)
            if stage in recipe.stages and not (stage == "ensemble" and recipe.ensemble.is_greedy):
                optimizer.check_population(getattr(recipe, stage).population)
        except InputError as error:
            raise InputError(f"{stage}: {error}") from None
        recipe = recipe.with_settings(stage, optimizer_options=options_of(optimizer))
    return recipe


def prepare_data(recipe: Recipe, data: Sequence[Source], test: Sequence[Source]) -> Dataset:
    window = family_named(recipe.tune.model).window
    return prepare(data, recipe.data, test=test, seed=recipe.seed, default_window=window)


def carry_out(
    recipe: Recipe,
    dataset: Dataset,
    folder: RunFolder,
    manifest: Manifest,
    started: float,
    reporter: Reporter,
    extras: bool = True,
) -> None:
    """Run the stages. Each takes up its checkpoint, so this both starts and resumes a run.

    Without `extras` there is no report, and no measure of the features' importance.
    """
    check_max_fpr(dataset, recipe.max_fpr)
    enable_compilation_cache()
    untuned = candidates.untuned(*family_and_space(recipe))
    run = Run(
        recipe=recipe,
        dataset=dataset,
        draft=Draft(list(range(len(dataset.encoder.names))), starts(recipe) or [untuned]),
        device=find_device(recipe.engine.mode, recipe.engine.memory),
        folder=folder,
        manifest=manifest,
        clock=Clock(started, manifest.seconds, recipe.budget),
        reporter=reporter,
        extras=extras,
    )
    folder.write_recipe(recipe, manifest)
    with replacing(folder.split) as path:
        dataset.split_table().to_parquet(path)
    _introduce(run)

    try:
        baseline = _run_stages(run)
    finally:
        cancel_compilation()
    run.clock.begin("results")
    write_results(run, *baseline)
    manifest.finished, manifest.seconds = True, run.clock.seconds()
    folder.write_manifest(manifest)
    if extras:
        write_run_report(folder.path)


def _run_stages(run: Run) -> tuple[np.ndarray, int]:
    """Fit the baseline, run the recipe's stages, and return the baseline's predictions."""
    steps: dict[StageName, Callable[[], None]] = {
        stage: functools.partial(STAGES[stage], run) for stage in run.recipe.stages
    }
    thread_count = None
    if run.device.mode == "fused" and run.recipe.stages[0] == "tune":
        # The buckets compile meanwhile. OpenMP threads spin badly on the cores that this takes.
        run.clock.begin("tune")
        steps["tune"], thread_count = prepare_tune(run), max(1, count_idle_cores())
    run.clock.begin("baseline")
    with threadpool_limits(thread_count, "openmp"):
        baseline = baseline_answers(run)
    for stage in run.recipe.stages:
        run.clock.begin(stage)
        steps.pop(stage)()
    return baseline


def _introduce(run: Run) -> None:
    dataset = run.dataset
    train, validation, test = (
        len(p.labels) for p in (dataset.train, dataset.validation, dataset.test)
    )
    run.reporter.say(
        f"{dataset.name}: {train:,} training, {validation:,} validation and {test:,} test rows; "
        f"{len(dataset.encoder.features)} features, {len(dataset.classes)} classes"
    )
    for note in dataset.notes:
        run.reporter.say(f"- {note}")
    if advice := unused_gpu_advice():
        run.reporter.say(advice)
    run.reporter.say(f"Writing to {run.folder.path}. {run.device.name}, {run.device.mode} mode")
