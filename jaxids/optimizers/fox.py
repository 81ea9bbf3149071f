"""The FOX optimizer, which is unrelated to red fox optimization."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from jaxids.optimizers.base import WIDTH, Optimizer, Proposal, State, where_slots
from jaxids.optimizers.constants import constant, fraction
from jaxids.optimizers.draws import Draws, Shapes, as_normal


@dataclass(frozen=True)
class Fox(Optimizer[Array]):
    """Each fox jumps to a shrunken copy of the best point, or walks at random around it.

        with jump_chance:   τ = the mean of U over the coordinates
                            c = far_jump with far_chance, else near_jump
                            y = g/2 · gravity/2·(τ/2)² · c
        else:               y = g + m·reach·(1 - s)·Z·W/2

    m, the memory, is the least τ of any jump so far, this round's included. Candidates are always
    accepted. A jump lands near the origin whatever the function is, and never changes a sign, so
    it repeats the mask of g.

    Reference: Mohammed and Rashid, "FOX: a FOX-inspired optimization algorithm", 2023.

    Departures: the distance to the prey is taken for each coordinate, which makes it g/2. The walk
    adds noise to g as the authors' code does, where the paper multiplies. The factor W/2 is ours.
    m starts at 1, not at infinity, which would throw the first walkers into corners.
    """

    reach: float = constant(2.0)
    jump_chance: float = fraction(0.5)
    far_chance: float = fraction(0.18)
    near_jump: float = constant(0.18)
    far_jump: float = constant(0.82)
    gravity: float = constant(9.81)

    def draw_shapes(self, slots: int, dimensions: int) -> Shapes:
        each = (slots, dimensions)
        return {"jumps": (slots,), "far": (slots,), "time": each, "walk": each}

    def propose(self, state: State[Array], draws: Draws) -> Proposal[Array]:
        jumps = draws["jumps"] >= 1 - self.jump_chance
        time = draws["time"].sum(axis=1) / max(state.positions.shape[1], 1)
        height = self.gravity / 2 * (time / 2) ** 2
        length = height * jnp.where(draws["far"] < self.far_chance, self.far_jump, self.near_jump)
        jump = state.best_position / 2 * length[:, None]

        shortest = jnp.minimum(state.memory, jnp.min(time, where=jumps, initial=jnp.inf))
        spread = shortest * self.reach * (1 - self.progress(state)) * WIDTH / 2
        walk = state.best_position + spread * as_normal(draws["walk"])
        return Proposal(where_slots(jumps, jump, walk), forced=True, memory=shortest)

    def first_memory(self, positions: Array, fitness: Array) -> Array:
        return jnp.ones((), jnp.float32)
