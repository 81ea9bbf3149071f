"""The firefly algorithm, continuous and binary."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxids.optimizers.base import WIDTH, Optimizer, Proposal, State
from jaxids.optimizers.constants import constant, fraction
from jaxids.optimizers.draws import Draws, Shapes
from jaxids.optimizers.masks import sample_masks
from jaxids.optimizers.population import squared_distances


@dataclass(frozen=True)
class Firefly(Optimizer[None]):
    """Each firefly is drawn to all the brighter ones k, the nearer the more, and jitters.

        r²_k = the mean over coordinates of ((x_k - x)/W)²
        y = x + mean over k of attraction·exp(-absorption·r²_k)·(x_k - x)
              + noise·noise_decay^s·W·(U - 0.5)                         always accepted

    In a search for masks it is the binary firefly: the noise does not decay, and a bit is set
    when U < sigmoid(mask_gain·x).

    Reference: Yang, "Firefly Algorithms for Multimodal Optimization", 2009.

    Departures: one mean move stands for a move towards each brighter firefly in turn. Distance is
    scaled by the box and by D, or attraction would vanish in a few dozen dimensions. The gain and
    the sampling of masks are ours.
    """

    attraction: float = constant(1.0)
    absorption: float = constant(1.0)
    noise: float = constant(0.5)
    noise_decay: float = fraction(1e-4)
    mask_gain: float = constant(4.0)

    mask_defaults: ClassVar[Mapping[str, Any]] = {"noise_decay": 1.0}

    def draw_shapes(self, slots: int, dimensions: int) -> Shapes:
        return {"jitter": (slots, dimensions)}

    def propose(self, state: State[None], draws: Draws) -> Proposal[None]:
        positions = state.positions
        brighter = state.fitness[None, :] < state.fitness[:, None]  # [drawn, drawing]
        distances = squared_distances(positions) / (WIDTH**2 * positions.shape[1])
        weights = jnp.where(brighter, self.attraction * jnp.exp(-self.absorption * distances), 0)
        # The sum of w_k·(x_k - x) as a product, without the [N, N, D] differences.
        offsets = positions - state.best_position
        pull = jnp.matmul(weights, offsets, precision="highest")
        pull -= weights.sum(axis=1, keepdims=True) * offsets
        pull /= jnp.maximum(brighter.sum(axis=1, keepdims=True, dtype=jnp.float32), 1)

        noise = self.noise * self.noise_decay ** self.progress(state)
        jitter = noise * WIDTH * (draws["jitter"] - 0.5)
        return Proposal(positions + pull + jitter, forced=True, memory=None)

    def masks(self, state: State[None], positions: Array) -> Array:
        # The moves fold in the generation; its complement is a stream that they never reach.
        key = jax.random.fold_in(jax.random.wrap_key_data(state.key), ~jnp.uint32(state.generation))
        return sample_masks(key, positions, self.mask_gain)
