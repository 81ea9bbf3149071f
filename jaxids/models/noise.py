"""Random numbers addressed by coordinate.

`jax.random` fills an array in memory order, so padding an array changes every draw. Here a draw
is a hash of the seed and the element's own coordinates: a padded array holds the unpadded one.
"""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike


def fold(seed: Array, value: ArrayLike) -> Array:
    """Hash an integer `value` into a uint32 `seed`, element-wise, with MurmurHash3's finalizer."""
    bits = seed + (jnp.asarray(value).astype(jnp.uint32) + np.uint32(1)) * np.uint32(0x9E3779B9)
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def uniform(seed: Array, shape: Sequence[int], first_row: ArrayLike = 0) -> Array:
    """Draw float32 values in [0, 1) that depend on `seed` and their coordinates, not on `shape`."""
    bits = seed
    for axis, size in enumerate(shape):
        bits = fold(bits[..., None], lax.iota(jnp.int32, size) + (0 if axis else first_row))
    return (bits >> 8).astype(jnp.int32).astype(jnp.float32) * 2.0**-24
