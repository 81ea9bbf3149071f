"""Adam and SGD for one array of weights, with every coefficient a run-time scalar.

Optax's transformations do not fit here: a ragged layer applies the update tile by tile inside its
backward pass, and a finished trial must keep its moments without a select over its state.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxids.models.family import Values

FIRST_DECAY, SECOND_DECAY, EPSILON = 0.9, 0.999, 1e-8
_WARM_UP_SHARE = 0.05
_DITHER_STRIDE = 40503  # 2**16 over the golden ratio, which spreads the dithers evenly


class Parameter(NamedTuple):
    """Weights and Adam's moments, all of one shape. SGD has no moments."""

    weights: Array
    first_moment: Array | None = None
    second_moment: Array | None = None


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Coefficients:
    """The scalars of one update."""

    learning_rate: Array
    first_share: Array  # of the gradient in the first moment
    second_share: Array
    first_correction: Array  # the reciprocal of Adam's bias
    second_correction: Array
    weight_decay: ArrayLike
    dither: Array  # in [0, 2**16)
    l2: float = dataclasses.field(metadata={"static": True})


def init_parameter(weights: Array, solver: str, moment_dtype: DTypeLike) -> Parameter:
    if solver == "sgd":
        return Parameter(weights)
    return Parameter(weights, *jnp.zeros((2, *weights.shape), moment_dtype))


def get_learning_rate(values: Values, step: Array) -> Array:
    """With `anneal`, warm up, hold, and fall to zero over that share of `last_step`."""
    if "anneal" not in values:
        return values["learning_rate"]
    last_step = values["last_step"]
    rising = (step + 1) / (_WARM_UP_SHARE * last_step)
    falling = (last_step - step) / jnp.maximum(values["anneal"] * last_step, 1)
    return values["learning_rate"] * jnp.minimum(rising, falling).clip(0, 1)


def get_coefficients(values: Values, step: Array, is_active: Array, l2: float) -> Coefficients:
    """Return the coefficients of `step`. Unless `is_active`, they make the update an identity."""
    return Coefficients(
        learning_rate=jnp.where(is_active, get_learning_rate(values, step), 0),
        first_share=jnp.where(is_active, 1 - FIRST_DECAY, 0),
        second_share=jnp.where(is_active, 1 - SECOND_DECAY, 0),
        first_correction=1 / (1 - FIRST_DECAY ** (step + 1.0)),
        second_correction=1 / (1 - SECOND_DECAY ** (step + 1.0)),
        weight_decay=values.get("weight_decay", 0.0),
        dither=(step * _DITHER_STRIDE & 0xFFFF).astype(jnp.float32),
        l2=l2,
    )


def update_parameter(parameter: Parameter, gradient: Array, scalars: Coefficients) -> Parameter:
    """Apply one step. `weight_decay` is decoupled from the moments, and `l2` is not."""
    weights, first, second = parameter
    direction = gradient = gradient + 2 * scalars.l2 * weights if scalars.l2 else gradient
    if first is not None and second is not None:
        dtype = first.dtype
        first = first + scalars.first_share * (gradient - first)
        second = second + scalars.second_share * (gradient**2 - second)
        scale = jnp.sqrt(second * scalars.second_correction) + EPSILON
        direction = first * scalars.first_correction / scale
        first, second = first.astype(dtype), _round_with_dither(second, dtype, scalars.dither)
    change = scalars.learning_rate * (direction + scalars.weight_decay * weights)
    return Parameter(weights - change, first, second)


def _round_with_dither(moment: Array, dtype: DTypeLike, dither: Array) -> Array:
    """Round without bias over steps. Rounding to nearest would discard a decay of 0.1%."""
    if dtype == jnp.float32:
        return moment
    bits = lax.bitcast_convert_type(moment, jnp.uint32) + dither.astype(jnp.uint32)
    return lax.bitcast_convert_type((bits >> 16).astype(jnp.uint16), dtype)
