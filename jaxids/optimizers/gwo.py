"""The grey wolf optimizer."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from jaxids.optimizers.base import Optimizer, Proposal, State
from jaxids.optimizers.constants import constant
from jaxids.optimizers.draws import Draws, Shapes
from jaxids.optimizers.population import Scored, best_of, merge_best

LEADERS = 3


def pull_shapes(slots: int, dimensions: int) -> Shapes:
    """The draws that `pulls` reads."""
    shape = (LEADERS, slots, dimensions)
    return {"pull_step": shape, "pull_emphasis": shape}


def pulls(leaders: Array, positions: Array, reach: Array, draws: Draws) -> Array:
    """Where each of the leaders [3, D] sends each of the positions [N, D], as [3, N, D]."""
    leaders = leaders[:, None, :]
    distance = jnp.abs(2 * draws["pull_emphasis"] * leaders - positions)
    return leaders - reach * (2 * draws["pull_step"] - 1) * distance


@dataclass(frozen=True)
class GreyWolf(Optimizer[Scored]):
    """Every wolf moves to the mean of three points, each scattered around one leader.

        a = reach·(1 - s)
        pull(L) = L - a·(2U - 1)·|2U·L - x|
        y = (pull(L1) + pull(L2) + pull(L3)) / 3        always accepted

    The leaders are the three best points evaluated so far. The scatter grows with |L|, so the
    algorithm converges far faster on an optimum at the origin than on any other.

    Reference: Mirjalili, Mirjalili and Lewis, "Grey Wolf Optimizer", 2014.

    Departures: none in the equations.
    """

    reach: float = constant(2.0)

    def draw_shapes(self, slots: int, dimensions: int) -> Shapes:
        return pull_shapes(slots, dimensions)

    def propose(self, state: State[Scored], draws: Draws) -> Proposal[Scored]:
        return Proposal(self.hunt(state, draws), forced=True, memory=state.memory)

    def hunt(self, state: State[Scored], draws: Draws) -> Array:
        """The wolves' move [N, D]."""
        reach = self.reach * (1 - self.progress(state))
        alpha, beta, delta = pulls(state.memory.positions, state.positions, reach, draws)
        return (alpha + beta + delta) / LEADERS

    def first_memory(self, positions: Array, fitness: Array) -> Scored:
        return best_of(LEADERS, positions, fitness)

    def next_memory(self, state: State[Scored], positions: Array, fitness: Array) -> Scored:
        return merge_best(state.memory, positions, fitness)
