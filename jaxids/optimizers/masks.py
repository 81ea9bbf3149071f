"""Two ways to read a position as a feature mask. `Optimizer.masks` picks the algorithm's own."""

import jax
from jax import Array


def threshold_masks(positions: Array) -> Array:
    """Keep the features whose coordinate [..., D] lies in the upper half of the box."""
    return positions > 0


def sample_masks(key: Array, positions: Array, gain: float) -> Array:
    """Keep each feature with the chance sigmoid(gain · x), for positions [..., D].

    The position does not determine the mask, so the caller must keep the best mask it scored.
    """
    return jax.random.bernoulli(key, jax.nn.sigmoid(gain * positions))
