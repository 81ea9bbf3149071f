"""A round's randomness: one block of uniform numbers, cut into named pieces.

One call to the generator compiles and runs faster than a dozen. It also leaves each algorithm a
plain function of its state and its draws, which a test can replay one number at a time.
"""

import math
from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import erfinv

Shapes = dict[str, tuple[int, ...]]
Draws = Mapping[str, Array]


def draw_block(key: Array, shapes: Shapes) -> Draws:
    """Draw independent float32 numbers in [0, 1), in the given shape for each name."""
    block = jax.random.uniform(key, (sum(map(math.prod, shapes.values())),), jnp.float32)
    draws, start = {}, 0
    for name, shape in shapes.items():
        end = start + math.prod(shape)
        draws[name], start = block[start:end].reshape(shape), end
    return draws


def as_normal(draw: Array) -> Array:
    """Turn uniform draws into standard normal ones."""
    centred = 2 * jnp.maximum(draw, 2.0**-24) - 1  # a draw of exactly 0 would give -inf
    return math.sqrt(2) * erfinv(centred)


def as_index(draw: Array, count: int) -> Array:
    """Turn uniform draws into whole numbers from 0 to `count` - 1."""
    return jnp.minimum((draw * count).astype(jnp.int32), count - 1)
