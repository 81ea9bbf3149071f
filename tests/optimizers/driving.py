"""Searches of one shape, so that the tests share each optimizer's compiled functions."""

from functools import cache

import jax
import numpy as np

SLOTS, DIMENSIONS = 12, 4
OPTIMUM = np.linspace(-0.7, 0.6, DIMENSIONS, dtype=np.float32)


def shifted_sphere(positions):
    return ((positions - OPTIMUM) ** 2).sum(axis=-1)


@cache
def compiled(optimizer):
    """`ask`, which here also gives the draws that it used, and `tell`."""
    ask = jax.jit(lambda state: (*optimizer.ask(state), optimizer.draws(state)))
    return ask, jax.jit(optimizer.tell)


def start(optimizer, generations, seed=0):
    return optimizer.init(jax.random.key(seed), SLOTS, DIMENSIONS, generations)


def advance(optimizer, state, rounds, function=shifted_sphere):
    """Run some rounds, and return the state with all the positions [rounds, N, D] asked."""
    ask, tell = compiled(optimizer)
    asked = []
    for _ in range(rounds):
        positions, state, _ = ask(state)
        asked.append(np.asarray(positions))
        state = tell(state, positions, np.asarray(function(asked[-1]), np.float32))
    return state, np.stack(asked)
