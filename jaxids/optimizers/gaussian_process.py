"""A small Gaussian process that learns which coordinates matter."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

_FITTING_STEPS = 24
_LEAST_NOISE = 1e-3


class Kernel(NamedTuple):
    """Logarithms, each with a normal prior around its first value."""

    relevance: Array  # [D], the reciprocal of each coordinate's squared length scale
    noise: Array  # [], the variance of a score

    def __call__(self, left: Array, right: Array) -> Array:
        """Matérn 5/2 covariances [M, N] between points [M, D] and [N, D]."""
        squares = (left[:, None] - right) ** 2 @ jnp.exp(self.relevance)
        distance = jnp.sqrt(5 * squares + 1e-9)
        return (1 + distance + distance**2 / 3) * jnp.exp(-distance)

    def among(self, points: Array, is_known: Array) -> Array:
        """The scores' covariances [N, N]. An unknown point is independent of all others."""
        noise = jnp.where(is_known, _LEAST_NOISE + jnp.exp(self.noise), 1)
        return is_known * is_known[:, None] * self(points, points) + jnp.diag(noise)


class Process(NamedTuple):
    kernel: Kernel
    points: Array  # [N, D]
    targets: Array  # [N]
    precision: Array  # [N, N], zero for unknown points

    def predict(self, points: Array) -> tuple[Array, Array]:
        """The mean and the deviation, each [M], at points [M, D]."""
        near = self.kernel(points, self.points)
        weights = near @ self.precision
        variance = 1 - jnp.sum(weights * near, axis=1)
        return weights @ self.targets, jnp.sqrt(variance.clip(0))


def fit_process(points: Array, targets: Array, is_known: Array) -> Process:
    """Fit standardized `targets` [N] at the known ones of `points` [N, D], by their evidence."""
    dimensions = points.shape[1]
    prior = Kernel(jnp.full(dimensions, -jnp.log(dimensions), jnp.float32), jnp.float32(-4))

    def surprise(kernel: Kernel) -> Array:
        factor = jnp.linalg.cholesky(kernel.among(points, is_known))
        whitened = jax.scipy.linalg.solve_triangular(factor, targets, lower=True)
        strayed = sum(jnp.sum((one - first) ** 2) for one, first in zip(kernel, prior, strict=True))
        return (
            whitened @ whitened / 2
            + jnp.log(jnp.sum(factor * jnp.eye(len(factor)), 1)).sum()
            + strayed / 8
        )

    def descend(kernel: Kernel, size: Array) -> tuple[Kernel, None]:
        slopes = jax.grad(surprise)(kernel)
        return jax.tree.map(lambda one, slope: one - size * jnp.tanh(slope), kernel, slopes), None

    kernel, _ = lax.scan(descend, prior, jnp.linspace(0.5, 0.05, _FITTING_STEPS, dtype=jnp.float32))
    precision = jnp.linalg.inv(kernel.among(points, is_known)) * is_known * is_known[:, None]
    return Process(kernel, points, targets, precision)
