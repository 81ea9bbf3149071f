"""Normalization over real units and real rows only."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax

from jaxids.models.family import Context
from jaxids.models.layers import keep_real

EPSILON = 1e-5
MOMENTUM = 0.9


class _Norm(nn.Module):
    def rescale(self, centred: Array, variance: Array, real: Array) -> Array:
        width = centred.shape[-1]
        scale = self.param("scale", lambda _: keep_real(jnp.ones(width), real))
        bias = self.param("bias", nn.initializers.zeros, (width,))
        return keep_real(centred * lax.rsqrt(variance + EPSILON) * scale + bias, real)


class MaskedLayerNorm(_Norm):
    """Normalizes the last axis, of which `real` units exist."""

    @nn.compact
    def __call__(self, inputs: Array, real: Array) -> Array:
        share = 1 / jnp.maximum(real, 1)
        centred = keep_real(inputs - keep_real(inputs, real).sum(-1, keepdims=True) * share, real)
        return self.rescale(centred, jnp.sum(centred**2, -1, keepdims=True) * share, real)


class MaskedBatchNorm(_Norm):
    """Normalizes `[rows, units]` by the batch in training, and by running averages after it."""

    @nn.compact
    def __call__(self, inputs: Array, real: Array, context: Context) -> Array:
        # Kept among the params, so that one tree is the whole network.
        running = self.param("running", nn.initializers.zeros, (2, inputs.shape[-1]))
        if context.step is None or context.is_real_row is None:
            return self.rescale(inputs - running[0], running[1], real)
        shares = context.is_real_row[:, None] / context.is_real_row.sum()
        mean = jnp.sum(shares * inputs, axis=0)
        variance = jnp.sum(shares * (inputs - mean) ** 2, axis=0)
        # A plain average at first, or short trainings would predict with the initial zeros.
        rate = jnp.maximum(1 - MOMENTUM, 1 / (context.step + 1))
        updated = running + rate * (jnp.stack([mean, variance]) - running)
        self.put_variable("statistics", "running", updated)
        return self.rescale(inputs - mean, variance, real)
