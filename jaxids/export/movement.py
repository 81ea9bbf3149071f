"""JAX's primitives that only move elements, in ONNX."""

import itertools
import math

import numpy as np

from jaxids.export.batch import Batch
from jaxids.export.tracing import Operand, Step, Variable


def _reshape(batch: Batch, step: Step) -> Operand:
    (operand,) = step.operands
    if step.primitive.name == "reshape" and step.params["dimensions"]:
        operand = batch.transpose(operand, step.params["dimensions"])
    return batch.reshape(operand, step.results[0].shape)


def _transpose(batch: Batch, step: Step) -> Operand:
    return batch.transpose(step.operands[0], step.params["permutation"])


def _broadcast(batch: Batch, step: Step) -> Operand:
    (operand,), shape = step.operands, step.results[0].shape
    sizes = dict(zip(step.params["broadcast_dimensions"], operand.shape, strict=True))
    aligned = batch.reshape(operand, [sizes.get(axis, 1) for axis in range(len(shape))])
    return batch.broadcast(aligned, shape)


def _concatenate(batch: Batch, step: Step) -> Operand:
    return _joined(batch, step, step.operands, step.params["dimension"])


def _stack(batch: Batch, step: Step) -> Operand:
    axis, shape = step.params["axis"], step.operands[0].shape
    layers = [batch.reshape(one, (*shape[:axis], 1, *shape[axis:])) for one in step.operands]
    return _joined(batch, step, layers, axis)


def _joined(batch: Batch, step: Step, pieces: list[Operand], axis: int) -> Operand:
    with_rows = (batch.broadcast(piece, piece.shape) for piece in pieces)
    return batch.apply("Concat", step.results[0].shape, *with_rows, axis=axis + 1)


def _split(batch: Batch, step: Step) -> list[Operand]:
    """`split` and `unstack`."""
    (whole,), axis = step.operands, step.params["axis"]
    edges = itertools.accumulate(step.params.get("sizes", [1] * len(step.results)), initial=0)
    ranges, pieces = list(map(range, whole.shape)), []
    for (start, stop), result in zip(itertools.pairwise(edges), step.results, strict=True):
        ranges[axis] = range(start, stop)
        pieces.append(batch.reshape(batch.slice(whole, ranges), result.shape))
    return pieces


def _slice(batch: Batch, step: Step) -> Operand:
    starts, stops = step.params["start_indices"], step.params["limit_indices"]
    strides = step.params["strides"] or [1] * len(starts)
    return batch.slice(step.operands[0], list(map(range, starts, stops, strides)))


def _pad(batch: Batch, step: Step) -> Operand:
    operand, (fill,) = step.operands[0], _constants(step)
    widths = np.array(step.params["padding_config"])
    if widths[:, 2].any():
        raise NotImplementedError("between elements")
    return batch.pad(operand, widths[:, :2].tolist(), fill)


def _rearrange(batch: Batch, step: Step) -> Operand:
    """JAX itself says where each element goes, by applying the primitive to their positions."""
    operand, size = step.operands[0], math.prod(step.operands[0].shape)
    # A gather may fill in for an index out of range. One more element holds that value.
    params = step.params | ({"fill_value": size} if "fill_value" in step.params else {})
    numbered = np.arange(size, dtype=np.int32).reshape(operand.shape)
    positions = np.asarray(step.primitive.bind(numbered, *_constants(step), **params), np.int64)
    flat = batch.reshape(operand, [size])
    if (positions == size).any():
        flat = batch.pad(flat, [(0, 1)], step.params["fill_value"])
    return batch.apply("Gather", positions.shape, flat, positions, axis=1)


def _constants(step: Step) -> list[Operand]:
    """The operands after the first."""
    if any(isinstance(one, Variable) for one in step.operands[1:]):
        raise NotImplementedError("with an index or a filler that depends on the row")
    return step.operands[1:]


RULES = {
    **dict.fromkeys(("reshape", "squeeze", "copy", "stop_gradient", "name"), _reshape),
    **dict.fromkeys(("gather", "dynamic_slice", "rev", "tile"), _rearrange),
    **dict.fromkeys(("split", "unstack"), _split),
    "broadcast_in_dim": _broadcast,
    "concatenate": _concatenate,
    "pad": _pad,
    "slice": _slice,
    "stack": _stack,
    "transpose": _transpose,
}
