"""The hybrid of whales and grey wolves, with a diversity trigger and a stop on stalling."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxids.errors import InputError
from jaxids.optimizers.base import Optimizer, Proposal, State, select
from jaxids.optimizers.constants import constant, fraction
from jaxids.optimizers.draws import Draws, Shapes
from jaxids.optimizers.gwo import LEADERS, pull_shapes, pulls
from jaxids.optimizers.population import best_of, squared_distances
from jaxids.optimizers.woa import WhaleMoves


class History(NamedTuple):
    diversity: Array  # [diversity_window], at the start of the last iterations, oldest first
    last_scatter: Array  # [] int32, the iteration in which the trigger last fired
    opening_best: Array  # [], the best fitness when this iteration began
    stalled: Array  # [] int32, iterations in a row without enough gain


@dataclass(frozen=True)
class WhaleGreyWolf(WhaleMoves, Optimizer[History]):
    """A round of whales, then a round of wolves led by the three best slots.

    Round A: y = the move of `Whale`.
    Round B: y = the mean of the pulls of `GreyWolf`, weighted by alpha_, beta_ and delta_weight.
    Both are accepted if better, and both favour the origin.

    Diversity is the variance of the distances between pairs of slots. When it falls below
    diversity_drop times its value diversity_window iterations before, round A scatters the swarm:
    every slot encircles a partner with A = ±(1 + u), and all but the best must accept. The trigger
    then rests for one window.

    `converged` is set after stall_patience iterations in a row that each gain less than
    stall_tolerance. A patience of 0 turns that off.

    Reference: "(IoT) Network intrusion detection system using optimization algorithms", Table 1.

    Departures: the response to the trigger is ours. The paper prints two forms of encircling and
    a skewed A, where we use those of `Whale`. Its pseudocode averages the leaders themselves, which
    would send all slots to one point. The tolerance is absolute. Its stronger wolves under steady
    diversity have no formula, and are left out.
    """

    alpha_weight: float = constant(0.5)
    beta_weight: float = constant(0.3)
    delta_weight: float = constant(0.2)
    diversity_window: int = constant(5, low=1)
    diversity_drop: float = fraction(0.8)
    stall_patience: int = constant(10)
    stall_tolerance: float = constant(1e-5)

    rounds: ClassVar[int] = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.alpha_weight + self.beta_weight + self.delta_weight == 0:
            raise InputError("Give one of alpha_weight, beta_weight and delta_weight above zero.")

    def draw_shapes(self, slots: int, dimensions: int) -> Shapes:
        scatter: Shapes = {"scatter_sign": (slots,)}
        return self.whale_shapes(slots) | pull_shapes(slots, dimensions) | scatter

    def propose(self, state: State[History], draws: Draws) -> Proposal[History]:
        first = self.in_first_round(state)
        return select(first, self._whale_round(state, draws), self._wolf_round(state, draws))

    def _whale_round(self, state: State[History], draws: Draws) -> Proposal[History]:
        history, iteration = state.memory, self.iteration(state)
        diversity = _diversity(state.positions)
        rested = iteration - history.last_scatter >= self.diversity_window
        scatters = rested & (diversity < self.diversity_drop * history.diversity[0])

        step = (1 + draws["whale_step"]) * jnp.where(draws["scatter_sign"] < 0.5, -1, 1)
        scattered = self.encircle(state, self.partners(state, draws), step, draws)
        return Proposal(
            jnp.where(scatters, scattered, self.whale(state, self.progress(state), draws)),
            forced=jnp.full_like(state.forced, scatters).at[jnp.argmin(state.fitness)].set(False),
            memory=history._replace(
                diversity=jnp.append(history.diversity[1:], diversity),
                last_scatter=jnp.where(scatters, iteration, history.last_scatter),
                opening_best=state.best_fitness,
            ),
        )

    def _wolf_round(self, state: State[History], draws: Draws) -> Proposal[History]:
        leaders = best_of(LEADERS, state.positions, state.fitness).positions
        reach = self.reach * (1 - self.progress(state))
        alpha, beta, delta = pulls(leaders, state.positions, reach, draws)
        pull = self.alpha_weight * alpha + self.beta_weight * beta + self.delta_weight * delta
        candidates = pull / (self.alpha_weight + self.beta_weight + self.delta_weight)
        return Proposal(candidates, forced=False, memory=state.memory)

    def first_memory(self, positions: Array, fitness: Array) -> History:
        zero = jnp.zeros((), jnp.int32)
        return History(jnp.zeros(self.diversity_window, jnp.float32), zero, fitness.min(), zero)

    def next_memory(self, state: State[History], positions: Array, fitness: Array) -> History:
        history = state.memory
        gain = history.opening_best - jnp.minimum(state.best_fitness, fitness.min())
        stalled = jnp.where(gain >= self.stall_tolerance, 0, history.stalled + 1)
        return select(self.in_first_round(state), history, history._replace(stalled=stalled))

    def has_converged(self, memory: History) -> Array | bool:
        return self.stall_patience > 0 and memory.stalled >= self.stall_patience


def _diversity(positions: Array) -> Array:
    """The variance of the distances between distinct slots, for positions [N, D]."""
    distances = jnp.sqrt(squared_distances(positions))
    return jnp.var(distances, where=~jnp.eye(len(positions), dtype=bool))
