"""Moth-flame optimization."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from jaxids.optimizers.base import Optimizer, Proposal, State
from jaxids.optimizers.constants import constant
from jaxids.optimizers.draws import Draws, Shapes
from jaxids.optimizers.population import Scored, best_of, merge_best


@dataclass(frozen=True)
class MothFlame(Optimizer[Scored]):
    """Moth i spirals around flame F_i, and ever fewer flames stay lit.

    The flames are the N best points evaluated so far, best first.

        n = round(N - s·(N - 1)),  l = 1 - (2 + s)·U
        y = F_min(i, n) + |F_i - x|·exp(spiral_shape·l)·cos(2πl)        always accepted

    Reference: Mirjalili, "Moth-flame optimization algorithm", 2015.

    Departures: a moth whose flame has gone out still measures its distance from that flame, as in
    the EvoloPy implementation.
    """

    spiral_shape: float = constant(1.0)

    def draw_shapes(self, slots: int, dimensions: int) -> Shapes:
        return {"turn": (slots, dimensions)}

    def propose(self, state: State[Scored], draws: Draws) -> Proposal[Scored]:
        flames, progress = state.memory.positions, self.progress(state)
        count = len(flames)
        lit = (count - progress * (count - 1) + 0.5).astype(jnp.int32)
        centres = flames[jnp.minimum(jnp.arange(count), lit - 1)]
        turn = 1 - (2 + progress) * draws["turn"]
        coil = jnp.exp(self.spiral_shape * turn) * jnp.cos(2 * jnp.pi * turn)
        candidates = centres + jnp.abs(flames - state.positions) * coil
        return Proposal(candidates, forced=True, memory=state.memory)

    def first_memory(self, positions: Array, fitness: Array) -> Scored:
        return best_of(len(fitness), positions, fitness)

    def next_memory(self, state: State[Scored], positions: Array, fitness: Array) -> Scored:
        return merge_best(state.memory, positions, fitness)
