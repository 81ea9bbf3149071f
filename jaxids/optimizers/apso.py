"""Particle swarm optimization with adaptive inertia."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from jaxids.optimizers.base import EPSILON, State
from jaxids.optimizers.population import finite_fitness
from jaxids.optimizers.pso import Particles, ParticleSwarm


@dataclass(frozen=True)
class AdaptiveParticleSwarm(ParticleSwarm):
    """`ParticleSwarm`, in which good particles slow down and poor ones keep their speed.

        ω = low_inertia + (high_inertia - low_inertia)·min(1, (f - min f) / (mean f - min f))

    Reference: a rival of `GreyWolfRedFox` in that algorithm's paper.

    Departures: this is a common adaptive rule. It may not be the one that the rival used.
    """

    def unrest(self, state: State[Particles]) -> Array:
        fitness = finite_fitness(state.fitness)
        excess = fitness - fitness.min()
        return jnp.minimum(excess / (excess.mean() + EPSILON), 1)[:, None]
