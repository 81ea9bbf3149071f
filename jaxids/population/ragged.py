"""Dense layers that loop over a run-time number of weight tiles, for one trial without `vmap`.

Weights are `[input tiles, output tiles, TILE_SIZE, TILE_SIZE]`, so that a tile is contiguous. The
unpadded rows of all outer inputs are adjacent, so that only the last input tile has padding.
`sizes` is a layer's unpadded (outer inputs, inner inputs, outputs).

The backward pass updates each tile as soon as it has the tile's gradient, so the gradient of the
weights is never stored. It returns the updated `Parameter` as that argument's cotangent.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxids.models.family import Column
from jaxids.population.data import get_namespace, resize_array
from jaxids.population.solver import Coefficients, Parameter, update_parameter

TILE_SIZE = 128


def count_tiles(size: Column) -> Column:
    return (size + TILE_SIZE - 1) // TILE_SIZE


def pack_weights(weights: Column, sizes: Column) -> Column:
    """Convert `[outer, inner, outputs]` to tiles."""
    xp, (outer, inner, outputs) = get_namespace(weights), weights.shape
    row = xp.arange(count_tiles(outer * inner) * TILE_SIZE)
    source = xp.minimum(row // sizes[1] * inner + row % sizes[1], outer * inner - 1)
    rows = xp.where((row < sizes[0] * sizes[1])[:, None], weights.reshape(-1, outputs)[source], 0)
    rows = resize_array(rows, (len(row), count_tiles(outputs) * TILE_SIZE))
    return rows.reshape(len(row) // TILE_SIZE, TILE_SIZE, -1, TILE_SIZE).swapaxes(1, 2)


def unpack_weights(packed: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Invert `pack_weights` on the host, and drop the padding."""
    outer, inner, outputs = sizes
    tiles = packed[: count_tiles(outer * inner), : count_tiles(outputs)]
    rows = tiles.swapaxes(1, 2).reshape(len(tiles) * TILE_SIZE, -1)
    return rows[: outer * inner, :outputs].reshape(outer, inner, outputs)


def pack_inputs(inputs: Array, sizes: Array) -> Array:
    """Convert `[rows, outer, inner]` to the order of the packed weights' rows."""
    row_count, outer, inner = inputs.shape

    def append(packed: Array, block: tuple[Array, Array]) -> tuple[Array, None]:
        # Each block overwrites the zero padding of the previous one.
        return lax.dynamic_update_slice_in_dim(packed, block[1], block[0] * sizes[1], 1), None

    zeros = jnp.zeros((row_count, count_tiles(outer * inner) * TILE_SIZE))
    return lax.scan(append, zeros, (jnp.arange(outer), inputs.swapaxes(0, 1)))[0]


@jax.custom_vjp
def multiply_and_update(
    inputs: Array, parameter: Parameter, sizes: Array, scalars: Coefficients | None
) -> Array:
    """Multiply packed `inputs` by `parameter`. Only differentiation reads `scalars`."""
    weights = parameter.weights

    def write_output_tile(column: Array, outputs: Array) -> Array:
        def add_product(row: Array, total: Array) -> Array:
            return total + _read_columns(inputs, row) @ _read_tile(weights, row, column)

        zeros = jnp.zeros((len(inputs), TILE_SIZE))
        total = lax.fori_loop(0, count_tiles(sizes[0] * sizes[1]), add_product, zeros)
        return lax.dynamic_update_slice_in_dim(outputs, total, column * TILE_SIZE, 1)

    zeros = jnp.zeros((len(inputs), weights.shape[1] * TILE_SIZE))
    return lax.fori_loop(0, count_tiles(sizes[2]), write_output_tile, zeros)


def _run_forward(*arguments: Column) -> tuple[Array, tuple]:
    return multiply_and_update.fun(*arguments), arguments


def _run_backward(arguments: tuple, d_outputs: Array) -> tuple[Array, Parameter, None, None]:
    inputs, parameter, sizes, scalars = arguments

    def update_row(row: Array, carry: tuple[Array, Parameter]) -> tuple[Array, Parameter]:
        transposed_inputs = _read_columns(inputs, row).T

        def update_tile(column: Array, carry: tuple[Array, Parameter]) -> tuple[Array, Parameter]:
            total, parameter = carry
            tile = jax.tree.map(lambda array: _read_tile(array, row, column), parameter)
            d_output = _read_columns(d_outputs, column)
            updated = update_parameter(tile, transposed_inputs @ d_output, scalars)
            parameter = jax.tree.map(
                lambda array, new: lax.dynamic_update_slice(
                    array, new[None, None], (row, column, 0, 0)
                ),
                parameter,
                updated,
            )
            return total + d_output @ tile.weights.T, parameter

        zeros = jnp.zeros((len(inputs), TILE_SIZE))
        total, parameter = lax.fori_loop(0, count_tiles(sizes[2]), update_tile, (zeros, carry[1]))
        return lax.dynamic_update_slice_in_dim(carry[0], total, row * TILE_SIZE, 1), parameter

    row_count = count_tiles(sizes[0] * sizes[1])
    d_inputs, parameter = lax.fori_loop(
        0, row_count, update_row, (jnp.zeros_like(inputs), parameter)
    )
    return d_inputs, parameter, None, None


multiply_and_update.defvjp(_run_forward, _run_backward)


def _read_tile(array: Array, row: Array, column: Array) -> Array:
    shape = (1, 1, TILE_SIZE, TILE_SIZE)
    return lax.dynamic_slice(array, (row, column, 0, 0), shape, allow_negative_indices=False)[0, 0]


def _read_columns(array: Array, tile_index: Array) -> Array:
    return lax.dynamic_slice_in_dim(
        array, tile_index * TILE_SIZE, TILE_SIZE, axis=1, allow_negative_indices=False
    )
