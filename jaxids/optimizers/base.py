"""The ask/tell loop and the rules that every optimizer shares.

All optimizers minimise over the box [-1, 1]^D with N slots. Their docstrings use these symbols:

    x, f, y   a slot's position, its fitness, and its candidate
    g         the best point evaluated so far
    s         progress t/T, for iteration t = 0 ... T-1
    W         the width of the box, 2
    u, z      a uniform and a normal draw, fresh for each slot and each occurrence
    U, Z      the same, fresh for each coordinate too

Candidates read only the state that the previous round left, so a round is one batch. Where a
paper updates slots one after another, that is a departure.
"""

import abc
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array

from jaxids.errors import InputError
from jaxids.optimizers.constants import Constants
from jaxids.optimizers.draws import Draws, Shapes, draw_block
from jaxids.optimizers.masks import threshold_masks

WIDTH = 2.0
EPSILON = 1e-12


class State[Memory](NamedTuple):
    """All that a search needs to go on, as plain arrays whose shapes never change."""

    key: Array  # raw uint32 data; a round's draws depend only on this and on `generation`
    generation: Array  # [] int32, the rounds told
    generations: Array  # [] int32, the rounds planned; may be replaced between rounds
    positions: Array  # [N, D]
    fitness: Array  # [N], +inf where the score was not finite
    best_position: Array  # [D]
    best_fitness: Array  # [], +inf until a finite score is told
    converged: Array  # [] bool, the algorithm's own advice to stop
    forced: Array  # [N] bool, the slots that will take their candidate even if it is worse
    memory: Memory  # whatever else the algorithm keeps


class Proposal[Memory](NamedTuple):
    """An algorithm's candidates for one round."""

    candidates: Array  # [N, D], not yet clipped to the box
    forced: Array | bool  # [N] or []; a slot that is not forced moves only to a better point
    memory: Memory


@dataclass(frozen=True)
class Optimizer[Memory](Constants, abc.ABC):
    """An algorithm and its constants. `init`, `ask` and `tell` are pure and traceable.

    A subclass writes `draw_shapes` and `propose`, and `first_memory` and `next_memory` if it keeps
    more than its slots. Algorithms with two rounds compute both and select: `lax.cond` on a
    run-time value would make a GPU wait for the host.

    >>> from jaxids.optimizers import create
    >>> optimizer = create("gwo-rfo")
    >>> def step(state, _):
    ...     positions, state = optimizer.ask(state)
    ...     return optimizer.tell(state, positions, jnp.sum((positions - 0.3) ** 2, axis=1)), None
    >>> state = optimizer.init(jax.random.key(0), population=20, dimensions=3, generations=50)
    >>> state, _ = jax.lax.scan(step, state, length=50)
    >>> bool(state.best_fitness < 1e-3)
    True
    """

    rounds: ClassVar[int] = 1  # ask/tell rounds in one iteration of the paper
    smallest_population: ClassVar[int] = 4
    mask_defaults: ClassVar[Mapping[str, Any]] = {}  # constants that differ in a search for masks

    def init(self, key: Array, population: int, dimensions: int, generations: int) -> State[Memory]:
        """Start a search of `generations` rounds, the first of which is uniform in the box."""
        self.check_population(population)
        positions = jax.random.uniform(
            jax.random.fold_in(key, 0), (population, dimensions), jnp.float32, -1, 1
        )
        fitness = jnp.full(population, jnp.inf, jnp.float32)
        return State(
            key=jax.random.key_data(key),
            generation=jnp.zeros((), jnp.int32),
            generations=jnp.asarray(generations, jnp.int32),
            positions=positions,
            fitness=fitness,
            best_position=positions[0],
            best_fitness=fitness[0],
            converged=jnp.zeros((), bool),
            forced=jnp.ones(population, bool),
            memory=self.first_memory(positions, fitness),
        )

    def ask(self, state: State[Memory]) -> tuple[Array, State[Memory]]:
        """Give the round's candidates [N, D], and the state to `tell` their fitness to."""
        state = jax.tree.map(jnp.asarray, state)  # a restored state holds NumPy arrays
        candidates, forced, memory = self.propose(state, self.draws(state))
        chex.assert_equal_shape([candidates, state.positions])
        first = state.generation == 0
        moves = jnp.isfinite(candidates) & ~first
        positions = jnp.where(moves, jnp.clip(candidates, -1, 1), state.positions)
        return positions.astype(jnp.float32), state._replace(
            forced=jnp.broadcast_to(first | forced, state.forced.shape),
            memory=select(first, state.memory, memory),
        )

    def tell(self, state: State[Memory], positions: Array, fitness: Array) -> State[Memory]:
        """Take the fitness [N] of positions [N, D]. Lower is better, and non-finite is worst."""
        state = jax.tree.map(jnp.asarray, state)
        positions, fitness = jnp.asarray(positions, jnp.float32), jnp.asarray(fitness, jnp.float32)
        chex.assert_shape(positions, state.positions.shape)
        chex.assert_shape(fitness, state.fitness.shape)
        fitness = jnp.where(jnp.isfinite(fitness), fitness, jnp.inf)

        first = state.generation == 0
        accepted = state.forced | (fitness < state.fitness)
        winner = jnp.argmin(fitness)
        improved = first | (fitness[winner] < state.best_fitness)
        memory = select(
            first,
            self.first_memory(positions, fitness),
            self.next_memory(state, positions, fitness),
        )
        return state._replace(
            generation=state.generation + 1,
            positions=where_slots(accepted, positions, state.positions),
            fitness=jnp.where(accepted, fitness, state.fitness),
            best_position=jnp.where(improved, positions[winner], state.best_position),
            best_fitness=jnp.minimum(fitness[winner], state.best_fitness),
            converged=jnp.asarray(self.has_converged(memory), bool),
            memory=memory,
        )

    def masks(self, state: State[Memory], positions: Array) -> Array:
        """Read the positions [N, D] just asked as boolean masks [N, D]."""
        return threshold_masks(positions)

    def check_population(self, population: int) -> None:
        """Raise `InputError` if the algorithm cannot work with so few slots."""
        if population < self.smallest_population:
            raise InputError(
                f"A population of {population} is too small for {type(self).__name__}."
                f" Give at least {self.smallest_population}."
            )

    def draws(self, state: State[Memory]) -> Draws:
        """Every random number of the coming round, by name."""
        key = jax.random.fold_in(jax.random.wrap_key_data(state.key), state.generation)
        return draw_block(key, self.draw_shapes(*state.positions.shape))

    def iteration(self, state: State[Memory]) -> Array:
        """The paper's iteration t that the coming round belongs to."""
        return (state.generation - 1) // self.rounds

    def in_first_round(self, state: State[Memory]) -> Array:
        """Whether the coming round opens an iteration."""
        return (state.generation - 1) % self.rounds == 0

    def progress(self, state: State[Memory]) -> Array:
        """s = t/T, held at 1 if the search runs on past its plan."""
        iterations = jnp.maximum(jnp.ceil((state.generations - 1) / self.rounds), 1)
        return jnp.clip(self.iteration(state) / iterations, 0, 1)

    @abc.abstractmethod
    def draw_shapes(self, slots: int, dimensions: int) -> Shapes:
        """Name the uniform draws that `propose` needs, with their shapes."""

    @abc.abstractmethod
    def propose(self, state: State[Memory], draws: Draws) -> Proposal[Memory]:
        """Apply the algorithm's equations."""

    def first_memory(self, positions: Array, fitness: Array) -> Memory:
        """Build the memory from the first round's positions [N, D] and fitness [N]."""
        return None  # type: ignore[return-value]

    def next_memory(self, state: State[Memory], positions: Array, fitness: Array) -> Memory:
        """Learn from a later round. `state` still holds the slots from before it."""
        return state.memory

    def has_converged(self, memory: Memory) -> Array | bool:
        """Whether the algorithm's own stopping rule is met."""
        return False


def select[Tree](condition: Array, if_true: Tree, if_false: Tree) -> Tree:
    """Choose between two pytrees of one structure by a scalar condition."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def where_slots(condition: Array, if_true: Array, if_false: Array) -> Array:
    """Choose between two sets of positions [N, D] by a condition [N] on each slot."""
    return jnp.where(condition[:, None], if_true, if_false)


def anywhere(draw: Array) -> Array:
    """Spread uniform draws over the box."""
    return WIDTH * draw - 1
