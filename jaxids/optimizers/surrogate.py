"""Proposals screened by a Gaussian process."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxids.optimizers.base import Optimizer, Proposal, State, anywhere
from jaxids.optimizers.constants import constant, fraction
from jaxids.optimizers.draws import Draws, Shapes, as_index, as_normal
from jaxids.optimizers.gaussian_process import fit_process
from jaxids.optimizers.population import Scored, merge_best

_ARCHIVE = 128
_PARENTS = 8
_SLOTS_AT_ONCE = 16


@dataclass(frozen=True)
class SurrogateScreen(Optimizer[Scored]):
    """For costly, noisy scores: each slot draws many proposals, and tries only the most promising.

    A Gaussian process with mean m and deviation d is fitted to the ranks of the 128 best points.

        p = one of the 8 best points + reach·u·Z, with each coordinate drawn afresh at chance `jump`
        y = the p of a slot's `proposals` with the lowest m(p) - 2·boldness·u·d(p)

    Reference: Regis and Shoemaker, "A Stochastic Radial Basis Function Method for the Global
    Optimization of Expensive Functions", 2007. The ranks, the process and the batches are ours.
    """

    smallest_population: ClassVar[int] = 1

    proposals: int = constant(64, low=1, high=4096)
    reach: float = constant(0.5)
    jump: float = fraction(0.2)
    boldness: float = constant(1.0)

    def draw_shapes(self, slots: int, dimensions: int) -> Shapes:
        each = (slots, self.proposals)
        return {
            **dict.fromkeys(("parent", "reach"), each),
            **dict.fromkeys(("step", "jump", "place"), (*each, dimensions)),
            "boldness": (slots,),
        }

    def propose(self, state: State[Scored], draws: Draws) -> Proposal[Scored]:
        points, fitness = state.memory
        is_known = jnp.isfinite(fitness)
        parents = points[as_index(draws["parent"] ** 2, _PARENTS) % is_known.sum().clip(1)]
        stepped = parents + self.reach * draws["reach"][..., None] * as_normal(draws["step"])
        jumps = (draws["jump"] < self.jump) | ~is_known.any()
        proposals = jnp.where(jumps, anywhere(draws["place"]), stepped.clip(-1, 1))

        def screen(slot: tuple[Array, Array]) -> Array:
            own, boldness = slot
            mean, deviation = process.predict(own)
            return own[jnp.argmin(mean - 2 * self.boldness * boldness * deviation)]

        with jax.default_matmul_precision("highest"):
            process = fit_process(points, _standard_ranks(fitness), is_known)
            chosen = lax.map(screen, (proposals, draws["boldness"]), batch_size=_SLOTS_AT_ONCE)
        return Proposal(chosen, forced=False, memory=state.memory)

    def first_memory(self, positions: Array, fitness: Array) -> Scored:
        empty = Scored(
            jnp.zeros((_ARCHIVE, positions.shape[1]), jnp.float32),
            jnp.full(_ARCHIVE, jnp.inf, jnp.float32),
        )
        return merge_best(empty, positions, fitness)

    def next_memory(self, state: State[Scored], positions: Array, fitness: Array) -> Scored:
        return merge_best(state.memory, positions, fitness)


def _standard_ranks(fitness: Array) -> Array:
    """Ranks among the finite values, with mean 0 and variance 1. Ties share a rank."""
    is_known = jnp.isfinite(fitness)
    order = jnp.where(is_known & is_known[:, None], jnp.sign(fitness[:, None] - fitness), 0)
    return 3**0.5 * order.sum(axis=1) / is_known.sum().clip(1)
