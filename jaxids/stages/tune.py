"""The `tune` stage: a swarm searches a family's hyper-parameters."""

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from jaxids.models import candidates
from jaxids.models.family import Configuration
from jaxids.optimizers import State
from jaxids.population import Results, Schedule, TrainerOptions
from jaxids.population.fitness import Score
from jaxids.population.generation import GenerationRunner
from jaxids.population.result_cache import ResultCache
from jaxids.runs.trials import Trial
from jaxids.stages.budget import Estimate, Size
from jaxids.stages.final import create_final_estimator
from jaxids.stages.networks import Networks, family_and_space, starts
from jaxids.stages.nominees import configuration_of, nominate
from jaxids.stages.run import Run
from jaxids.stages.searching import Search, as_trials

_FEWEST_VALIDATION_ROWS = 1024


def tune(run: Run) -> None:
    prepare_tune(run)()


def prepare_tune(run: Run) -> Callable[[], None]:
    """Size the search and start to compile it. Return the function that runs it."""
    family, space = family_and_space(run.recipe)
    if space.size == 0:
        return lambda: run.reporter.say("tune: every value is fixed, so there is nothing to search")
    search = Search(run, "tune")
    networks = Networks(run.recipe, run.dataset, run.device, run.scoring_splits())
    if search.is_new:
        _fit_to_budget(run, search, networks)
    settings = run.recipe.tune
    rows, options = networks.epoch_rows(settings.rows), _build_options(run, networks)
    trainer = networks.create_trainer(space, options, rows, settings.validation_rows)
    scorer, cache = search.create_scorer(trainer), ResultCache()
    _fill_cache(cache, [*search.references, *search.trials])
    runner = GenerationRunner(scorer, search.optimizer, space, cache)
    first = starts(run.recipe)[: settings.population]
    state = search.init_state(
        space.size, [candidates.position(family, space, one) for one in first]
    )
    if not search.is_over:
        runner.start_compiling(state)

    def score_references() -> list[Trial]:
        """These are known to be strong, so successive halving may not stop them."""
        known = candidates.distinct([candidates.untuned(family, space), *first])
        results = scorer.score_population(candidates.stack(family, known))
        cache.add_results(known, results)
        return _as_trials(known, results, settings.racing)

    def run_generation(state: State) -> tuple[State, list[Trial]]:
        with run.reporter.counting("candidates", settings.population) as count:
            scorer.on_scored = count
            state, configurations, results = runner.run_generation(
                state, () if search.trials else first
            )
        return state, _as_trials(configurations, results, settings.racing)

    def run_search() -> None:
        search.latest_end = _create_end_estimator(run, search, lambda: scorer.slowdown)
        search.run(state, run_generation, score_references)
        run.draft.summaries["tune"] = search.summary() | {"pace": scorer.slowdown}
        nominate(run, options.layout, search.ranking, search.references[0])

    return run_search


def _build_options(run: Run, networks: Networks) -> TrainerOptions:
    settings = run.recipe.tune
    return networks.build_options(settings)._replace(
        schedule=Schedule(settings.epochs, settings.patience, settings.racing),
        trial_count=settings.population,
        generation_count=run.manifest.asked_generations["tune"],
        max_seconds=run.recipe.get_stage_budget("tune"),
        max_feature_count=len(run.dataset.encoder.names),
    )


def _as_trials(
    configurations: Sequence[Configuration], results: Results, uses_halving: bool
) -> list[Trial]:
    trials = as_trials(configurations, results.score)
    for trial, trained in zip(trials, results.trained.tolist(), strict=True):
        if uses_halving:
            trial["trained"] = round(trained, 3)
        if trained < 1:
            trial["status"] = "stopped"
    return trials


def _fill_cache(cache: ResultCache, trials: Sequence[Trial]) -> None:
    score = Score(*(np.array([one[name] for one in trials], np.float32) for name in Score._fields))
    trained = np.array([one.get("trained", 1) for one in trials])
    cache.add_results([configuration_of(one) for one in trials], Results(score, trained))


def _create_end_estimator(
    run: Run, search: Search, get_slowdown: Callable[[], float]
) -> Callable[[], float]:
    """Return a function for the time until which `final` does not need the device."""
    count = run.recipe.networks + run.recipe.final.challengers

    if run.recipe.budget is None or run.recipe.select.features == "learned":
        return lambda: 0.0
    estimate_final = create_final_estimator(run)

    @functools.lru_cache(maxsize=1)
    def estimate(best: tuple[tuple, ...]) -> Estimate:
        return estimate_final([dict(one) for one in itertools.islice(itertools.cycle(best), count)])

    def estimate_end() -> float:
        best = search.ranking[:count] or search.references
        final = estimate(tuple(tuple(configuration_of(one).items()) for one in best))
        # A late generation could take all the time of a brief fit, and leave it untrained.
        training_seconds = max(get_slowdown() * final.later, search.seconds_each())
        return run.deadline("final") - (final.first - final.later) - training_seconds

    return estimate_end


def _fit_to_budget(run: Run, search: Search, networks: Networks) -> None:
    settings, space = run.recipe.tune, family_and_space(run.recipe)[1]
    all_rows, options = networks.epoch_rows(settings.rows), _build_options(run, networks)

    def validation_rows(rows: int) -> int:
        """As training shrinks, scoring must not become the larger cost."""
        if rows == all_rows:
            return settings.validation_rows
        in_proportion = max(_FEWEST_VALIDATION_ROWS, rows * settings.epochs // 2)
        return min(settings.validation_rows, in_proportion)

    def estimate(size: Size) -> Estimate:
        sized = options._replace(trial_count=size.population)
        return networks.estimate_search(
            space, sized, size.rows, validation_rows(size.rows), run.slowdown
        )

    rows = search.fit_to_budget(all_rows, estimate, settings.max_population)
    run.adjust("tune", rows=rows, validation_rows=validation_rows(rows))
