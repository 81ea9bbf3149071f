"""The optimizers by themselves: minimise any function over a search space."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxids.errors import InputError
from jaxids.optimizers import Optimizer, State, create
from jaxids.space import Dimension, Space, Value

Objective = Callable[[dict[str, Any]], Any]


@dataclass(frozen=True, eq=False)
class Minimum:
    """The best point that a search found."""

    values: dict[str, Value]
    fitness: float  # inf if the function was never finite
    history: np.ndarray  # the best fitness after each generation that ran
    evaluations: int


def minimize(
    function: Objective,
    space: Space | Mapping[str, Dimension],
    optimizer: str | Optimizer = "gwo-rfo",
    *,
    population: int = 30,
    generations: int = 100,
    seed: int = 0,
    jit: bool = True,
) -> Minimum:
    """Search `space` for the values at which `function` is least.

    >>> from jaxids.space import Integer, Real
    >>> space = {"x": Real(-5, 5), "n": Integer(0, 9)}
    >>> found = minimize(lambda v: (v["x"] - 1.5) ** 2 + abs(v["n"] - 7), space)
    >>> round(found.values["x"], 2), found.values["n"]
    (1.5, 7)

    Args:
        function: from one candidate's values, by name, to a number. A result that is not finite
            ranks last.
        space: what to search.
        optimizer: a name, or an optimizer from `jaxids.optimizers.create` with other constants.
        population: the candidates in a generation.
        generations: the ask/tell rounds, unless the optimizer's own stopping rule comes first.
        seed: decides every random draw.
        jit: whether to compile the whole search into one call, with `function` mapped over the
            population. It then receives JAX scalars, and the index of a string choice. Otherwise
            it may be any Python function, and receives plain numbers and strings.
    """
    if generations < 1:
        raise InputError(f"A search needs at least one generation, not {generations}.")
    space = space if isinstance(space, Space) else Space(space)
    optimizer = create(optimizer) if isinstance(optimizer, str) else optimizer

    state = optimizer.init(jax.random.key(seed), population, space.size, generations)
    search = _search_on_device if jit else _search_on_host
    state, history = search(function, space, optimizer, state)
    return Minimum(
        values=space.named(space.decode(state.best_position)),
        fitness=float(state.best_fitness),
        history=history,
        evaluations=population * len(history),
    )


def _search_on_device(
    function: Objective, space: Space, optimizer: Optimizer, state: State
) -> tuple[State, np.ndarray]:
    def score(position: Array) -> Array:
        return _as_scalar(function(space.decode(position)))

    def generation(carry: tuple[State, Array]) -> tuple[State, Array]:
        state, history = carry
        positions, state = optimizer.ask(state)
        state = optimizer.tell(state, positions, jax.vmap(score)(positions))
        return state, history.at[state.generation - 1].set(state.best_fitness)

    start = state, jnp.zeros(int(state.generations), jnp.float32)
    try:
        state, history = jax.lax.while_loop(lambda carry: _goes_on(carry[0]), generation, start)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise InputError(
            "JAX cannot trace the function. Write it with jax.numpy, or pass jit=False."
        ) from error
    return state, np.asarray(history)[: int(state.generation)]


def _search_on_host(
    function: Objective, space: Space, optimizer: Optimizer, state: State
) -> tuple[State, np.ndarray]:
    ask, decode, tell = jax.jit(optimizer.ask), jax.jit(space.decode), jax.jit(optimizer.tell)
    history = []
    while _goes_on(state):
        positions, state = ask(state)
        decoded = jax.device_get(decode(positions))
        fitness = [
            _as_scalar(function(space.named({name: decoded[name][slot] for name in decoded})))
            for slot in range(len(positions))
        ]
        state = tell(state, positions, np.array(fitness))
        history.append(state.best_fitness)
    return state, np.array(history)


def _goes_on(state: State) -> Array:
    return (state.generation < state.generations) & ~state.converged


def _as_scalar(result: Any) -> Array:
    if result is None or np.ndim(result) != 0:
        found = "None" if result is None else f"shape {np.shape(result)}"
        raise InputError(f"The function must return one number for a candidate, not {found}.")
    return jnp.asarray(result, jnp.float32)
