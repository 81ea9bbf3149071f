"""Layers whose real size is a run-time value inside a static, padded one.

Padded weights start at zero and padded outputs are masked, so their gradients are zero and they
stay at zero. Norms and penalties over a whole array therefore count only the real units.
"""

import functools
import math
import operator
import zlib
from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxids.models import noise
from jaxids.models.family import ComputePolicy, Context, Shape

ACTIVATIONS = ("relu", "tanh", "sigmoid")
_MIN_NARROW_GRADIENT_SIZE = 32  # in a thinner layer, the casts cost more than they save


def activate(inputs: Array, activation: Array) -> Array:
    """Apply `ACTIVATIONS[activation]`."""
    # sigmoid(x) = tanh(x / 2) / 2 + 1 / 2, so one transcendental serves both.
    gain = jnp.where(activation == ACTIVATIONS.index("sigmoid"), 0.5, 1.0)
    smooth = gain * jnp.tanh(gain * inputs) + (1 - gain)
    is_relu = activation == ACTIVATIONS.index("relu")
    return lax.select(is_relu, jnp.where(inputs > 0, inputs, 0), smooth)


def keep_real(padded: Array, *real: ArrayLike) -> Array:
    """Zero everything beyond the `real` sizes of the trailing axes."""
    axes = range(padded.ndim - len(real), padded.ndim)
    inside = (
        lax.broadcasted_iota(jnp.int32, padded.shape, axis) < size
        for axis, size in zip(axes, real, strict=True)
    )
    return jnp.where(functools.reduce(operator.and_, inside), padded, 0)


def multiply(inputs: Array, weights: Array, policy: ComputePolicy, is_sequence: bool) -> Array:
    """Return the float32 product of `inputs` `[rows, n]` and `weights` `[n, m]`.

    If `is_sequence`, the rows are positions of examples. Such activations outweigh the weights, so
    they are only ever stored in `policy.storage_dtype`, and are multiplied in it.
    """
    dtype = policy.storage_dtype if is_sequence else policy.operand_dtype
    if dtype != policy.storage_dtype and min(weights.shape) >= _MIN_NARROW_GRADIENT_SIZE:
        return _multiply_with_narrow_gradient(policy.storage_dtype, inputs, weights)
    return (inputs.astype(dtype) @ weights.astype(dtype)).astype(jnp.float32)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _multiply_with_narrow_gradient(dtype: DTypeLike, inputs: Array, weights: Array) -> Array:
    """A float32 product whose saved `inputs`, and gradient of `weights`, are stored in `dtype`."""
    return inputs @ weights


def _multiply_forward(dtype: DTypeLike, inputs: Array, weights: Array) -> tuple[Array, tuple]:
    return inputs @ weights, (inputs.astype(dtype), weights)


def _multiply_backward(dtype: DTypeLike, saved: tuple, d_outputs: Array) -> tuple[Array, Array]:
    inputs, weights = saved
    return d_outputs @ weights.T, (inputs.T @ d_outputs.astype(dtype)).astype(weights.dtype)


_multiply_with_narrow_gradient.defvjp(_multiply_forward, _multiply_backward)


def apply_optional_layer(
    layer: Callable[[Array], Array], inputs: Array, is_unpadded: Array, context: Context
) -> Array:
    """Return `layer(inputs)` if `is_unpadded`, and `inputs` for a layer beyond a trial's depth."""
    if context.policy.skips_padded_layers:
        return lax.cond(is_unpadded, layer, lambda inputs: inputs, inputs)
    return jnp.where(is_unpadded, layer(inputs), inputs)


def _seed(layer: nn.Module, context: Context, purpose: str) -> Array:
    address = "/".join((*layer.path, purpose))
    return noise.fold(context.seed, jnp.uint32(zlib.crc32(address.encode())))


class MaskedLayer(nn.Module):
    """A layer that draws its own reproducible weights."""

    def glorot(
        self,
        name: str,
        shape: Sequence[int],
        real: Sequence[ArrayLike],
        fans: ArrayLike,
        context: Context,
    ) -> Array:
        """Declare Glorot-uniform weights; `fans` is the real fan-in plus the real fan-out."""

        def initialize(_: Array) -> Array:
            unit = 2 * noise.uniform(_seed(self, context, name), shape) - 1
            return keep_real(unit * jnp.sqrt(6 / fans), *real)

        if self.has_variable("params", name):  # `param` would trace `initialize` at every call
            return self.get_variable("params", name)
        return self.param(name, initialize)


class MaskedDense(MaskedLayer):
    """An affine map from the trailing axes, one for each of `real_inputs`, to `features`."""

    features: int

    @nn.compact
    def __call__(
        self,
        inputs: Array,
        real_inputs: Sequence[ArrayLike],
        real_features: ArrayLike,
        context: Context,
        adds_bias: bool = True,
    ) -> Array:
        rows, axes = inputs.shape[: -len(real_inputs)], inputs.shape[-len(real_inputs) :]
        inputs = inputs.reshape(math.prod(rows), -1)
        if product := (context.products or {}).get(self.name or ""):
            outputs = product(inputs)
        else:
            fans = functools.reduce(operator.mul, real_inputs) + real_features
            kernel = self.glorot(
                "kernel", (*axes, self.features), (*real_inputs, real_features), fans, context
            )
            outputs = multiply(
                inputs, kernel.reshape(-1, self.features), context.policy, len(rows) > 1
            )
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        outputs = outputs.reshape(*rows, self.features)
        return outputs + bias if adds_bias else outputs


class Network(nn.Module):
    """Maps `[rows, length, channels]` and a `Context` to logits and to the features it learned."""

    shape: Shape
    classes: int

    @nn.nowrap
    def classify(self, hidden: Array, real: Sequence[ArrayLike], context: Context) -> Array:
        """The output layer, over the trailing axes whose `real` sizes are given."""
        return MaskedDense(self.classes, name="output")(hidden, real, self.classes, context)


def drop(layer: nn.Module, inputs: Array, rate: ArrayLike, context: Context) -> Array:
    """Inverted dropout at a run-time rate. Padding does not move the dropped units."""
    if context.step is None:
        return inputs
    draws = noise.uniform(
        noise.fold(_seed(layer, context, "mask"), context.step), inputs.shape, context.first_row
    )
    return jnp.where(draws >= rate, inputs * (1 / (1 - rate)), 0)


class Dropout(nn.Module):
    """A layer that applies `drop`."""

    def __call__(self, inputs: Array, rate: Array, context: Context) -> Array:
        return drop(self, inputs, rate, context)


def patches(inputs: Array, offsets: Sequence[int], real_taps: ArrayLike, span: int) -> Array:
    """Gather a convolution's inputs: `[rows, length, channels]` to `[rows, span, taps, channels]`.

    Tap `t` at position `p` reads position `p + offsets[t]`, or zero beyond the ends. A
    `MaskedDense` over the last two axes completes the convolution, which under `vmap` is far
    faster than `lax.conv`.
    """
    before, after = max(0, -min(offsets)), max(0, span + max(offsets) - inputs.shape[1])
    padded = jnp.pad(inputs, ((0, 0), (before, after), (0, 0)))
    shifted = [lax.slice_in_dim(padded, before + at, before + at + span, axis=1) for at in offsets]
    return keep_real(jnp.stack(shifted, axis=2), real_taps, inputs.shape[2])


def convolve_and_pool(
    conv: MaskedDense,
    taps: Array,
    real: tuple[ArrayLike, ArrayLike, ArrayLike],
    real_length: ArrayLike,
    context: Context,
) -> Array:
    """Convolve `patches` of even span, then max-pool by two.

    `real` gives the taps, channels and filters. An odd last position is kept alone, so no input
    is lost. The bias and the activation are monotone, so after pooling they do half the work.
    """
    even, odd = (
        conv(taps[:, parity::2], real[:2], real[2], context, adds_bias=False) for parity in (0, 1)
    )
    odd_is_real = jnp.arange(1, taps.shape[1], 2)[:, None] < real_length
    return jnp.where(odd_is_real & (odd > even), odd, even) + conv.get_variable("params", "bias")
