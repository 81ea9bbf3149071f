"""Red fox optimization."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxids.optimizers.base import WIDTH, Optimizer, Proposal, State, anywhere, where_slots
from jaxids.optimizers.constants import constant, fraction
from jaxids.optimizers.draws import Draws, Shapes
from jaxids.optimizers.population import best_of, worst_slots


@dataclass(frozen=True)
class RedFoxMoves:
    """The moves of `RedFox` and their constants, which the hybrid with wolves shares."""

    stalk_chance: float = fraction(0.25)
    stalk_scale: float = constant(0.2)

    def fox_shapes(self, slots: int, dimensions: int) -> Shapes:
        return {
            **dict.fromkeys(("approach", "stalks", "stalk_scale", "stalk_view"), (slots,)),
            "stalk_angles": (slots, dimensions),
        }

    def approach(self, state: State, draws: Draws) -> Array:
        """Step towards the best point along every axis. Returns [N, D]."""
        gap = state.best_position - state.positions
        length = draws["approach"] * jnp.linalg.norm(gap, axis=1)
        return state.positions + length[:, None] * jnp.sign(gap)

    def stalks(self, draws: Draws) -> Array:
        """Which slots [N] stalk in place of approaching."""
        return draws["stalks"] > 1 - self.stalk_chance

    def stalk(self, draws: Draws) -> Array:
        """A small displacement [N, D]."""
        scale = self.stalk_scale * draws["stalk_scale"]
        radius = scale * jnp.sinc(2 * draws["stalk_view"])  # sinc(2u) = sin(2πu) / 2πu
        angles = 2 * jnp.pi * draws["stalk_angles"]
        sines, cosines = jnp.sin(angles), jnp.cos(angles)
        if angles.shape[1] > 1:
            cosines = cosines.at[:, -1].set(0)
        direction = jnp.cumsum(sines, axis=1) - sines + cosines
        return (scale * radius)[:, None] * direction * WIDTH / 2


@dataclass(frozen=True)
class RedFox(RedFoxMoves, Optimizer[None]):
    """Foxes approach the best point and stalk around their own, and the worst are replaced.

        approach = x + u·‖g - x‖·sign(g - x)
        stalk_j  = h²·sin(φ0)/φ0 · (sin φ_1 + ... + sin φ_(j-1) + cos φ_j)·W/2
                   with h = stalk_scale·u, φ0 = 2πu, φ = 2πU, and no cosine for j = D > 1

    Round A: y = approach, accepted if better.
    Round B: y = x + stalk with stalk_chance, else y = approach; accepted if better. But the worst
    cull_share of the slots, and at least one, draw κ = u and are always replaced: by
    κ·(x_1st + x_2nd)/2 if κ < breed_chance, which favours the origin, else by a uniform point.

    Reference: Połap and Woźniak, "Red fox optimization algorithm", 2021.

    Departures: the distance is the Euclidean norm, where the paper prints its root. A fox that
    does not stalk approaches again and does not rest, which fills the batch. Newcomers land
    anywhere in the box, not only outside the best pair's habitat. The factor W/2 and a fresh φ0
    for each move are ours.
    """

    cull_share: float = fraction(0.05)
    breed_chance: float = fraction(0.45)

    rounds: ClassVar[int] = 2

    def draw_shapes(self, slots: int, dimensions: int) -> Shapes:
        culled = max(1, int(self.cull_share * slots))
        newcomers = {"breed": (culled,), "place": (culled, dimensions)}
        return self.fox_shapes(slots, dimensions) | newcomers

    def propose(self, state: State[None], draws: Draws) -> Proposal[None]:
        approach = self.approach(state, draws)
        hunting = where_slots(self.stalks(draws), state.positions + self.stalk(draws), approach)

        breed = draws["breed"]
        cubs = breed[:, None] * best_of(2, state.positions, state.fitness).positions.mean(axis=0)
        newcomers = where_slots(breed < self.breed_chance, cubs, anywhere(draws["place"]))
        culled = worst_slots(len(breed), state.fitness)

        first = self.in_first_round(state)
        return Proposal(
            jnp.where(first, approach, hunting.at[culled].set(newcomers)),
            forced=jnp.zeros_like(state.forced).at[culled].set(~first),
            memory=None,
        )
