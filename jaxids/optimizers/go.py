"""The growth optimizer."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxids.optimizers.base import EPSILON, Optimizer, Proposal, State, anywhere
from jaxids.optimizers.constants import constant, fraction
from jaxids.optimizers.draws import Draws, Shapes, as_index
from jaxids.optimizers.population import best_of, finite_fitness, worst_slots


@dataclass(frozen=True)
class Growth(Optimizer[None]):
    """Slots learn from the gaps between better and worse slots, then revise single coordinates.

    Round A, learning. B is the best slot, E another of the `elite` best, Q one of the `elite`
    worst, and j and k are two other slots.

        G = B - E,  B - Q,  E - Q,  x_j - x_k
        y = x + f/max f · Σ ‖G‖·G / Σ ‖G‖

    Round B, reflection. Each coordinate changes with reflect_chance. It then restarts uniformly,
    with a chance that falls from first_ to last_restart_chance, or else moves towards the same
    coordinate of an elite slot R:

        y = x + U·(R - x)

    A candidate is accepted if better. Except in the best slot, it is accepted anyway with
    retain_chance.

    Reference: Zhang, Gao, Zhan, Li and Zhang, "Growth Optimizer", 2023.

    Departures: slots are ranked before each round, not once an iteration. The elite is at most
    half of the population. Negative fitness is shifted up to zero before the ratio is taken.
    """

    elite: int = constant(5, low=2)
    retain_chance: float = fraction(0.001)
    reflect_chance: float = fraction(0.3)
    first_restart_chance: float = fraction(0.1)
    last_restart_chance: float = fraction(0.01)

    rounds: ClassVar[int] = 2

    def draw_shapes(self, slots: int, dimensions: int) -> Shapes:
        for_slots = ("better", "worse", "peer", "other_peer", "retain")
        for_coordinates = ("reflects", "restarts", "mentor", "amount")
        return {
            **dict.fromkeys(for_slots, (slots,)),
            **dict.fromkeys(for_coordinates, (slots, dimensions)),
        }

    def propose(self, state: State[None], draws: Draws) -> Proposal[None]:
        count = min(self.elite, len(state.fitness) // 2)
        elite = best_of(count, state.positions, state.fitness).positions
        candidates = jnp.where(
            self.in_first_round(state),
            self.learn(state, elite, draws),
            self.reflect(state, elite, draws),
        )
        retained = draws["retain"] < self.retain_chance
        return Proposal(candidates, retained.at[jnp.argmin(state.fitness)].set(False), memory=None)

    def learn(self, state: State[None], elite: Array, draws: Draws) -> Array:
        """Round A's candidates [N, D], given the best positions [K, D] in order."""
        positions, count = state.positions, len(elite)
        better = elite[1 + as_index(draws["better"], count - 1)]
        worse = positions[worst_slots(count, state.fitness)[as_index(draws["worse"], count)]]
        peer, other_peer = _two_peers(draws["peer"], draws["other_peer"])
        peer_gap = positions[peer] - positions[other_peer]
        gaps = jnp.stack([elite[0] - better, elite[0] - worse, better - worse, peer_gap])
        lengths = jnp.linalg.norm(gaps, axis=-1, keepdims=True)
        lesson = jnp.sum(lengths * gaps, axis=0) / (lengths.sum(axis=0) + EPSILON)

        fitness = finite_fitness(state.fitness)
        fitness -= jnp.minimum(fitness.min(), 0)
        return positions + (fitness / (fitness.max() + EPSILON))[:, None] * lesson

    def reflect(self, state: State[None], elite: Array, draws: Draws) -> Array:
        """Round B's candidates [N, D], given the best positions [K, D] in order."""
        positions = state.positions
        fall = (self.first_restart_chance - self.last_restart_chance) * self.progress(state)
        mentors = jnp.take_along_axis(elite, as_index(draws["mentor"], len(elite)), axis=0)
        revised = jnp.where(
            draws["restarts"] < self.first_restart_chance - fall,
            anywhere(draws["amount"]),
            positions + draws["amount"] * (mentors - positions),
        )
        return jnp.where(draws["reflects"] < self.reflect_chance, revised, positions)


def _two_peers(draw: Array, other_draw: Array) -> tuple[Array, Array]:
    """For each of N slots, two slots [N] that differ from it and from each other."""
    count = len(draw)
    offset = as_index(draw, count - 1)
    other_offset = as_index(other_draw, count - 2)
    other_offset += other_offset >= offset
    following = jnp.arange(count) + 1
    return (following + offset) % count, (following + other_offset) % count
