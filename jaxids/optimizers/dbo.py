"""The dung beetle optimizer."""

from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxids.errors import InputError
from jaxids.optimizers.base import Optimizer, Proposal, State
from jaxids.optimizers.constants import constant, fraction
from jaxids.optimizers.draws import Draws, Shapes, as_index, as_normal
from jaxids.optimizers.population import worst_slots


class Trail(NamedTuple):
    previous: Array  # [N, D], the slots before the last round was accepted
    batch_best: Array  # [D], the last round's best candidate, accepted or not
    batch_worst: Array  # [D]


@dataclass(frozen=True)
class DungBeetle(Optimizer[Trail]):
    """Slots are rollers, breeders, foragers and thieves, in that order and for the whole search.

    x⁻ is a slot's previous position, and c and w are the last round's best and worst candidates.
    The zone of a point p runs from l to h: between p·s and p·(2 - s), inside the box.

        roller    y = x + light·|x - w| ± deflection·x⁻      minus with deviate_chance
                  y = x + tan θ·|x - x⁻|                     all rollers, with obstacle_chance;
                                                             θ = 1° ... 180°, and no step at 90°
        breeder   y = c + U·(x - l) + U·(x - h)              clipped to the zone of c
        forager   y = x + z·(x - l) + U·(x - h)              with the zone of g
        thief     y = g + theft·Z·(|x - c| + |x - g|)

    Candidates are accepted if better. The zones and the deflection favour the origin.

    Reference: Xue and Shen, "Dung beetle optimizer", 2023. The shares follow the authors' code.

    Departures: the ends of a zone are sorted, where the original inverts them for negative
    coordinates. c comes from the previous round, not from this round's rollers.
    """

    roller_share: float = fraction(0.2)
    breeder_share: float = fraction(0.2)
    forager_share: float = fraction(7 / 30)
    obstacle_chance: float = fraction(0.1)
    deviate_chance: float = fraction(0.1)
    light: float = constant(0.3)
    deflection: float = constant(0.1)
    theft: float = constant(0.5)

    def __post_init__(self) -> None:
        super().__post_init__()
        if round(self.roller_share + self.breeder_share + self.forager_share, 9) > 1:
            raise InputError("roller_share, breeder_share and forager_share must sum to at most 1.")

    def draw_shapes(self, slots: int, dimensions: int) -> Shapes:
        # A slot has one role, so the roles can share their draws.
        each = (slots, dimensions)
        return {"obstacle": (), "slot": (slots,), "first": each, "second": each}

    def propose(self, state: State[Trail], draws: Draws) -> Proposal[Trail]:
        positions, best, batch_best = state.positions, state.best_position, state.memory.batch_best
        first, second, progress = draws["first"], draws["second"], self.progress(state)

        low, high = _zone(batch_best, progress)
        brood = batch_best + first * (positions - low) + second * (positions - high)
        breeders = jnp.clip(brood, low, high)

        low, high = _zone(best, progress)
        wander = as_normal(draws["slot"])[:, None] * (positions - low)
        foragers = positions + wander + first * (positions - high)

        spread = jnp.abs(positions - batch_best) + jnp.abs(positions - best)
        thieves = best + self.theft * as_normal(first) * spread

        slot = jnp.arange(len(positions))[:, None]
        roles = [slot < end for end in self._role_ends(len(positions))]
        candidates = jnp.select(roles, [self._roll(state, draws), breeders, foragers], thieves)
        return Proposal(candidates, forced=False, memory=state.memory)

    def _roll(self, state: State[Trail], draws: Draws) -> Array:
        positions, trail, draw = state.positions, state.memory, draws["slot"][:, None]
        deflection = jnp.where(draw < self.deviate_chance, -self.deflection, self.deflection)
        rolled = self.light * jnp.abs(positions - trail.batch_worst) + deflection * trail.previous

        degrees = 1 + as_index(draw, 180)
        slope = jnp.where(degrees % 90 == 0, 0, jnp.tan(jnp.deg2rad(degrees)))
        danced = slope * jnp.abs(positions - trail.previous)
        return positions + jnp.where(draws["obstacle"] < self.obstacle_chance, danced, rolled)

    def _role_ends(self, slots: int) -> list[int]:
        shares = accumulate([self.roller_share, self.breeder_share, self.forager_share])
        return [int(round(share * slots, 9) + 0.5) for share in shares]  # halves round up

    def first_memory(self, positions: Array, fitness: Array) -> Trail:
        worst = worst_slots(1, fitness)[0]
        return Trail(positions, positions[jnp.argmin(fitness)], positions[worst])

    def next_memory(self, state: State[Trail], positions: Array, fitness: Array) -> Trail:
        return self.first_memory(positions, fitness)._replace(previous=state.positions)


def _zone(centre: Array, progress: Array) -> tuple[Array, Array]:
    """The corners [D] of a region around `centre` [D] that shrinks to it over the search."""
    radius = jnp.abs(centre) * (1 - progress)
    return jnp.maximum(centre - radius, -1), jnp.minimum(centre + radius, 1)
