"""Transient search optimization, which shares its initials with tuna swarm optimization."""

from dataclasses import dataclass

import jax.numpy as jnp

from jaxids.optimizers.base import Optimizer, Proposal, State, where_slots
from jaxids.optimizers.constants import constant, fraction
from jaxids.optimizers.draws import Draws, Shapes


@dataclass(frozen=True)
class TransientSearch(Optimizer[None]):
    """Each slot settles on the best point as a switched circuit does: by decay or by oscillation.

        a = reach·(1 - s),  θ = a·(2u - 1),  e = x - (1 + gain·a·u)·g
        with decay_chance:   y = g + exp(-θ)·e
        else:                y = g + exp(-θ)·(cos 2πθ + sin 2πθ)·|e|

    Candidates are always accepted. e vanishes only at the origin, and away from it the algorithm
    does about as well as random search.

    Reference: Qais, Hasanien and Alghuwainem, "Transient search optimization", 2020.

    Departures: none known. Published implementations differ from one another.
    """

    reach: float = constant(2.0)
    gain: float = constant(1.0)
    decay_chance: float = fraction(0.5)

    def draw_shapes(self, slots: int, dimensions: int) -> Shapes:
        return dict.fromkeys(("decays", "angle", "emphasis"), (slots,))

    def propose(self, state: State[None], draws: Draws) -> Proposal[None]:
        best, reach = state.best_position, self.reach * (1 - self.progress(state))
        angle = reach * (2 * draws["angle"][:, None] - 1)
        error = state.positions - (1 + self.gain * reach * draws["emphasis"][:, None]) * best
        wave = jnp.cos(2 * jnp.pi * angle) + jnp.sin(2 * jnp.pi * angle)
        response = where_slots(draws["decays"] < self.decay_chance, error, wave * jnp.abs(error))
        return Proposal(best + jnp.exp(-angle) * response, forced=True, memory=None)
