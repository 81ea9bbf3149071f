"""Rankings and distances over the slots. Ties rank by slot, incumbents first."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array


class Scored(NamedTuple):
    """Points and their fitness."""

    positions: Array  # [K, D]
    fitness: Array  # [K]


def best_of(count: int, positions: Array, fitness: Array) -> Scored:
    """The `count` best of positions [N, D] by fitness [N], best first."""
    _, order = jax.lax.top_k(-fitness, count)
    return Scored(positions[order], fitness[order])


def worst_slots(count: int, fitness: Array) -> Array:
    """The indices [count] of the worst slots by fitness [N], worst first."""
    _, from_end = jax.lax.top_k(fitness[::-1], count)
    return len(fitness) - 1 - from_end


def merge_best(archive: Scored, positions: Array, fitness: Array) -> Scored:
    """Refill an archive with the best of itself and a new batch [N, D], [N]."""
    return best_of(
        len(archive.fitness),
        jnp.concatenate([archive.positions, positions]),
        jnp.concatenate([archive.fitness, fitness]),
    )


def finite_fitness(fitness: Array) -> Array:
    """Make fitness [N] safe in sums and ratios: a failure counts as the worst finite value."""
    finite = jnp.isfinite(fitness)
    worst = jnp.max(fitness, where=finite, initial=-jnp.inf)
    return jnp.where(finite, fitness, jnp.where(finite.any(), worst, 0))


def squared_distances(positions: Array) -> Array:
    """The squared Euclidean distances [N, N] among positions [N, D], by one matrix product."""
    # Centring keeps the difference of squares accurate once the swarm has gathered.
    centred = positions - positions.mean(axis=0)
    norms = jnp.sum(centred**2, axis=1)
    products = jnp.matmul(centred, centred.T, precision="highest")
    return jnp.maximum(norms[:, None] + norms - 2 * products, 0)
