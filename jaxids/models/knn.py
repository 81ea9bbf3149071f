"""Brute-force nearest neighbours on the device, in bounded memory."""

import jax
import jax.numpy as jnp
from jax import Array, lax

# The points are dealt into groups of this size. The k nearest lie in the k groups with the nearest
# minima, so a cheap elementwise minimum spares the costly top-k most of the distances.
_GROUP = 16
_QUERIES_AT_ONCE = 128
_DISTANCES_AT_ONCE = 2**25


def vote_shares(
    points: Array, labels: Array, queries: Array, neighbours: int, classes: int
) -> Array:
    """The share of each class among a query's nearest points, by Euclidean distance.

    Args:
        points: `[n, features]`.
        labels: `[n]`.
        queries: `[m, features]`.

    Returns:
        `[m, classes]`.
    """
    count = len(points)
    neighbours = min(neighbours, count)
    groups = max(-(-count // _GROUP), neighbours)
    padding = groups * _GROUP - count
    # |p - q|² less |q|², which changes no ranking. Centring keeps float32's cancellation small.
    centre = points.mean(axis=0)
    points = points - centre
    lengths = jnp.pad(jnp.sum(points**2, axis=1), (0, padding), constant_values=jnp.inf)
    directions = jnp.pad(-2 * points, ((0, padding), (0, 0))).T

    def vote(query: Array) -> Array:
        distances = jnp.matmul(query - centre, directions, precision="highest") + lengths
        dealt = distances.reshape(_GROUP, groups)
        _, near_groups = lax.top_k(-dealt.min(axis=0), neighbours)
        finalists = (groups * jnp.arange(_GROUP)[:, None] + near_groups).ravel()
        _, nearest = lax.top_k(-distances[finalists], neighbours)
        return jax.nn.one_hot(labels[finalists[nearest]], classes).mean(axis=0)

    at_once = max(1, min(_QUERIES_AT_ONCE, _DISTANCES_AT_ONCE // count))
    # Whole batches only, or the remainder would be compiled a second time.
    whole = jnp.pad(queries, ((0, -len(queries) % at_once), (0, 0)))
    return lax.map(vote, whole, batch_size=at_once)[: len(queries)]
