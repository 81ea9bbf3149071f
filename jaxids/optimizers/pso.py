"""Particle swarm optimization."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxids.optimizers.base import WIDTH, Optimizer, Proposal, State, where_slots
from jaxids.optimizers.constants import constant
from jaxids.optimizers.draws import Draws, Shapes


class Particles(NamedTuple):
    velocity: Array  # [N, D]
    own_best: Array  # [N, D]
    own_best_fitness: Array  # [N]


@dataclass(frozen=True)
class ParticleSwarm(Optimizer[Particles]):
    """Each particle accelerates towards its own best point p and towards the swarm's.

        ω falls linearly in s from high_inertia to low_inertia
        v = ω·v + cognitive·U·(p - x) + social·U·(g - x)       clipped to ±speed_limit·W
        y = x + v                                              always accepted

    Reference: Kennedy and Eberhart, "Particle Swarm Optimization", 1995, with the inertia of Shi
    and Eberhart, 1998.

    Departures: the range of ω and the speed limit are ours. Particles start at rest.
    """

    high_inertia: float = constant(0.9)
    low_inertia: float = constant(0.4)
    cognitive: float = constant(2.0)
    social: float = constant(2.0)
    speed_limit: float = constant(0.2)

    def draw_shapes(self, slots: int, dimensions: int) -> Shapes:
        return {"cognitive": (slots, dimensions), "social": (slots, dimensions)}

    def propose(self, state: State[Particles], draws: Draws) -> Proposal[Particles]:
        positions, particles = state.positions, state.memory
        inertia = self.low_inertia + (self.high_inertia - self.low_inertia) * self.unrest(state)
        velocity = (
            inertia * particles.velocity
            + self.cognitive * draws["cognitive"] * (particles.own_best - positions)
            + self.social * draws["social"] * (state.best_position - positions)
        ).clip(-self.speed_limit * WIDTH, self.speed_limit * WIDTH)
        memory = particles._replace(velocity=velocity)
        return Proposal(positions + velocity, forced=True, memory=memory)

    def unrest(self, state: State[Particles]) -> Array:
        """Where the inertia lies between low (0) and high (1), as [] or [N, 1]."""
        return 1 - self.progress(state)

    def first_memory(self, positions: Array, fitness: Array) -> Particles:
        return Particles(jnp.zeros_like(positions), positions, fitness)

    def next_memory(self, state: State[Particles], positions: Array, fitness: Array) -> Particles:
        velocity, own_best, own_best_fitness = state.memory
        own_best = where_slots(fitness < own_best_fitness, positions, own_best)
        return Particles(velocity, own_best, jnp.minimum(fitness, own_best_fitness))
