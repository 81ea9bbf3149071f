"""The whale optimization algorithm."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from jaxids.optimizers.base import Optimizer, Proposal, State, where_slots
from jaxids.optimizers.constants import constant, fraction
from jaxids.optimizers.draws import Draws, Shapes, as_index


@dataclass(frozen=True)
class WhaleMoves:
    """The moves of `Whale` and their constants, which three hybrids share."""

    reach: float = constant(2.0)
    spiral_chance: float = fraction(0.5)
    spiral_shape: float = constant(1.0)

    def whale_shapes(self, slots: int) -> Shapes:
        names = ("whale_move", "whale_step", "whale_emphasis", "whale_turn", "whale_partner")
        return dict.fromkeys(names, (slots,))

    def whale(self, state: State, progress: Array, draws: Draws) -> Array:
        """Spiral towards the best point, encircle it, or encircle a partner. Returns [N, D]."""
        best = state.best_position
        step = self.reach * (1 - progress) * (2 * draws["whale_step"] - 1)
        target = where_slots(jnp.abs(step) < 1, best, self.partners(state, draws))
        turn = 2 * draws["whale_turn"][:, None] - 1
        coil = jnp.exp(self.spiral_shape * turn) * jnp.cos(2 * jnp.pi * turn)
        return where_slots(
            draws["whale_move"] >= 1 - self.spiral_chance,
            best + jnp.abs(best - state.positions) * coil,
            self.encircle(state, target, step, draws),
        )

    def partners(self, state: State, draws: Draws) -> Array:
        """The position [N, D] of a random slot for each slot."""
        return state.positions[as_index(draws["whale_partner"], len(state.positions))]

    def encircle(self, state: State, target: Array, step: Array, draws: Draws) -> Array:
        """Move each slot to a point around its target [N, D], by its step [N]."""
        emphasis = 2 * draws["whale_emphasis"][:, None]
        return target - step[:, None] * jnp.abs(emphasis * target - state.positions)


@dataclass(frozen=True)
class Whale(WhaleMoves, Optimizer[None]):
    """Each whale spirals towards the best point, or closes in on it or on a random partner k.

        A = reach·(1 - s)·(2u - 1),  C = 2u,  l = 2u - 1
        with spiral_chance:   y = g + |g - x|·exp(spiral_shape·l)·cos(2πl)
        else if |A| < 1:      y = g - A·|C·g - x|
        else:                 y = x_k - A·|C·x_k - x|

    Candidates are always accepted. Both encircling moves favour the origin.

    Reference: Mirjalili and Lewis, "The Whale Optimization Algorithm", 2016.

    Departures: partners are read from the previous round. l and k follow the paper; the authors'
    code widens the range of l over time and draws a partner for each coordinate.
    """

    def draw_shapes(self, slots: int, dimensions: int) -> Shapes:
        return self.whale_shapes(slots)

    def propose(self, state: State[None], draws: Draws) -> Proposal[None]:
        return Proposal(self.whale(state, self.progress(state), draws), forced=True, memory=None)
