"""The LSTM's loop over time, with a backward pass written for speed."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxids.models.family import ComputePolicy

_MAX_UNROLLED_STEPS = 16  # compile time grows with each step
_ONES_COLUMN_COUNT = 8  # one would do, but cuBLAS needs aligned rows


class Cell(NamedTuple):
    """What one time step keeps for the backward pass, each `[rows, units]`.

    Four separate gates vectorize better on a CPU than slices of one array.
    """

    write: Array
    forget: Array
    update: Array
    read: Array
    previous_memory: Array
    squashed_memory: Array


State = tuple[Array, Array]  # memory and hidden state, or their gradients
Residuals = tuple[Array, Array, Cell | list[Cell]]


def step_cell(preactivations: Array, memory: Array) -> tuple[State, Cell]:
    """Take one step from the gates' preactivations `[..., 4 * units]`."""
    write, forget, update, read = jnp.split(preactivations, 4, axis=-1)
    write, forget, read = (0.5 * jnp.tanh(0.5 * gate) + 0.5 for gate in (write, forget, read))
    update = jnp.tanh(update)
    next_memory = forget * memory + write * update
    squashed = jnp.tanh(next_memory)
    return (next_memory, read * squashed), Cell(write, forget, update, read, memory, squashed)


def infer(inputs: Array, kernel: Array, recurrent: Array, bias: Array) -> Array:
    """As `recur`, from `inputs` `[time, rows, features]`, where no gradient will be taken.

    With nothing to save, a CPU vectorizes the gates only if each step does its own product.
    """

    def step(state: State, row: Array) -> tuple[State, Array]:
        state, _ = step_cell(row @ kernel + state[1] @ recurrent + bias, state[0])
        return state, state[1]

    rest = jnp.zeros((inputs.shape[1], len(recurrent)), inputs.dtype)
    return lax.scan(step, (rest, rest), inputs)[1]


def _scan_time(
    step: Callable, state: Any, inputs: Any, policy: ComputePolicy, reverse: bool = False
) -> tuple[Array, Any]:
    """Scan `step(state, input) -> (state, (output, residuals))` over the time axis of `inputs`.

    Returns the stacked outputs and the residuals. A GPU unrolls the loop: the residuals are then a
    list over time, and the first step gets `state=None` so that it can omit its product.
    """
    length = len(inputs[0])
    if not policy.is_gpu or length > _MAX_UNROLLED_STEPS:
        return lax.scan(step, state, inputs, reverse=reverse)[1]
    state, results = None, [None] * length
    for time in reversed(range(length)) if reverse else range(length):
        state, results[time] = step(state, tuple(sequence[time] for sequence in inputs))
    outputs, residuals = zip(*results, strict=True)
    return jnp.stack(outputs), list(residuals)


def _forward(
    policy: ComputePolicy, driven: Array, recurrent: Array, bias: Array
) -> tuple[Array, Residuals]:
    dtype, zeros = policy.storage_dtype, jnp.zeros((driven.shape[1], len(recurrent)))
    recurrent = recurrent.astype(dtype)

    def step(state: State | None, inputs: tuple[Array]) -> tuple[State, tuple[Array, Cell]]:
        memory, feedback = (zeros, 0) if state is None else (state[0], state[1] @ recurrent)
        (memory, hidden), cell = step_cell(feedback + bias + inputs[0], memory)
        hidden, cell = jax.tree.map(lambda array: array.astype(dtype), (hidden, cell))
        if policy.is_gpu:  # or XLA keeps the products, and repeats the cell in the backward pass
            memory, hidden, cell = lax.optimization_barrier((memory, hidden, cell))
        return (memory, hidden), (hidden, cell)

    hiddens, cells = _scan_time(step, (zeros, zeros.astype(dtype)), (driven,), policy)
    return hiddens.astype(jnp.float32), (recurrent, hiddens, cells)


def _backward(
    policy: ComputePolicy, residuals: Residuals, d_hiddens: Array
) -> tuple[Array, Array, Array]:
    recurrent, hiddens, cells = residuals

    def step(d_state: State | None, inputs: tuple[Array, Cell]) -> tuple[State, tuple[Array, None]]:
        d_hidden, cell = inputs
        write, forget, update, read, previous_memory, squashed = jax.tree.map(jnp.float32, cell)
        d_memory, d_feedback = d_state or (0, 0)
        d_hidden += d_feedback
        d_memory += d_hidden * read * (1 - squashed**2)
        d_gates = [
            d_memory * update * write * (1 - write),
            d_memory * previous_memory * forget * (1 - forget),
            d_memory * write * (1 - update**2),
            d_hidden * squashed * read * (1 - read),
        ]
        d_drive = jnp.concatenate(d_gates, axis=-1).astype(hiddens.dtype)
        return (d_memory * forget, d_drive @ recurrent.T), (d_drive, None)

    zeros = (jnp.zeros_like(d_hiddens[0]), jnp.zeros_like(hiddens[0]))
    d_driven, _ = _scan_time(step, zeros, (d_hiddens, cells), policy, reverse=True)
    # Autodiff would add up a thin product for each time step; this is a single wide one. Columns
    # of ones make it sum the gradient of the bias too.
    previous_hiddens = lax.collapse(jnp.pad(hiddens[:-1], ((1, 0), (0, 0), (0, 0))), 0, 2)
    columns = jnp.pad(previous_hiddens, ((0, 0), (0, _ONES_COLUMN_COUNT)), constant_values=1)
    d_weights = (columns.T @ lax.collapse(d_driven, 0, 2)).astype(jnp.float32)
    return d_driven.astype(jnp.float32), d_weights[: len(recurrent)], d_weights[len(recurrent)]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def recur(policy: ComputePolicy, driven: Array, recurrent: Array, bias: Array) -> Array:
    """Run an LSTM from a zero state.

    Args:
        policy: The dtypes, and whether to unroll the loop over time.
        driven: `[time, rows, 4 * units]`, the inputs' share of the gates.
        recurrent: `[units, 4 * units]`.
        bias: `[4 * units]`.

    Returns:
        The hidden states, `[time, rows, units]`.
    """
    return _forward(policy, driven, recurrent, bias)[0]


recur.defvjp(_forward, _backward)
