"""One ask/evaluate/tell round of a search over networks."""

import functools
import time
from collections.abc import Sequence
from concurrent.futures import Future, wait

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxids.models import candidates
from jaxids.models.family import Configuration, Family, Values
from jaxids.optimizers import Optimizer, State
from jaxids.population.executables import Signature, get_executable, request_executable
from jaxids.population.objective import Objective
from jaxids.population.result_cache import ResultCache
from jaxids.population.scoring import PopulationScorer
from jaxids.population.successive_halving import Results, penalize_stopped_trials
from jaxids.space import Space


class GenerationRunner:
    """Runs a generation as one compiled call if the trainer has an objective, or from the host."""

    def __init__(
        self, scorer: PopulationScorer, optimizer: Optimizer, space: Space, cache: ResultCache
    ) -> None:
        self._scorer, self._optimizer, self._space, self._cache = scorer, optimizer, space, cache
        self._family = scorer.trainer.spec.family
        self._compilations: list[Future] = []

    def start_compiling(self, state: State) -> None:
        """Compile on the thread pool what generations of the optimizer's `state` will need."""
        if objective := self._scorer.trainer.build_objective():
            request_executable(self._describe_single_call(objective, state, ())[0])
        self._compilations = self._scorer.trainer.start_compiling()

    def run_generation(
        self, state: State, starts: Sequence[Configuration] = ()
    ) -> tuple[State, list[Configuration], Results]:
        """Return the optimizer's next state, and on the host the configurations and their results.

        `starts` are the exact values of the first trials, which decoding would round. Their results
        must be in the cache.
        """
        wait(self._compilations)  # so that none competes with a later generation for the GIL
        scorer, uses_halving = self._scorer, self._scorer.trainer.schedule.uses_halving
        if objective := scorer.trainer.build_objective():
            signature, arguments = self._describe_single_call(objective, state, starts)
            try:
                executable, started = get_executable(signature), time.monotonic()
                next_state, *outputs = executable(*jax.device_put(arguments, signature.device))
                values, results = jax.device_get(outputs)
            except Exception as error:
                scorer.trainer.reduce_batch_size(error)
                return self.run_generation(state, starts)
            scorer.record_duration(values, results, time.monotonic() - started)
            configurations = self._name_configurations(values, starts)
            self._cache.add_results(configurations, results)
            return next_state, configurations, results
        positions, state, values = _ask(self._family, self._optimizer, self._space, state)
        configurations = self._name_configurations(jax.device_get(values), starts)
        if missing := self._cache.find_missing(configurations):
            results = scorer.score_population(candidates.stack(self._family, missing), uses_halving)
            self._cache.add_results(missing, results)
        results = self._cache.get_results(configurations)
        state = _tell(self._optimizer, uses_halving, state, positions, jax.device_put(results))
        return state, configurations, results

    def _name_configurations(
        self, values: Values, starts: Sequence[Configuration]
    ) -> list[Configuration]:
        return [*starts, *candidates.unstack(self._family, self._space, values)[len(starts) :]]

    def _describe_single_call(
        self, objective: Objective, state: State, starts: Sequence[Configuration]
    ) -> tuple[Signature, tuple]:
        resize = functools.partial(np.resize, new_shape=len(state.positions))
        start_results = jax.tree.map(resize, self._cache.get_results(starts))
        arguments = (objective, state, start_results, np.int32(len(starts)))
        static, device = (self._optimizer, self._space), objective.folds[0].seed.device
        return Signature.describe(_run_whole_generation, static, arguments, device), arguments


@jax.jit(static_argnums=(0, 1, 2))
def _ask(
    family: Family, optimizer: Optimizer, space: Space, state: State
) -> tuple[Array, State, Values]:
    positions, state = optimizer.ask(state)
    return positions, state, candidates.decode(family, space, positions)


@jax.jit(static_argnums=(0, 1))
def _tell(
    optimizer: Optimizer, uses_halving: bool, state: State, positions: Array, results: Results
) -> State:
    fitness = penalize_stopped_trials(results) if uses_halving else results.score.fitness
    return optimizer.tell(state, positions, fitness)


def _run_whole_generation(
    optimizer: Optimizer,
    space: Space,
    objective: Objective,
    state: State,
    start_results: Results,
    start_count: Array,
) -> tuple[State, Values, Results]:
    positions, state, values = _ask(objective.spec.family, optimizer, space, state)
    is_start = jnp.arange(len(positions)) < start_count
    results = objective(values, is_skipped=is_start)
    results = jax.tree.map(functools.partial(jnp.where, is_start), start_results, results)
    return (
        _tell(optimizer, objective.schedule.uses_halving, state, positions, results),
        values,
        results,
    )
