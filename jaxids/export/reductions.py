"""JAX's products, convolutions, pools and reductions in ONNX."""

import math
from collections.abc import Sequence

import numpy as np

from jaxids.export.batch import Batch
from jaxids.export.tracing import Operand, Step, Variable

_REDUCTIONS = {"reduce_sum": "ReduceSum", "reduce_max": "ReduceMax", "reduce_min": "ReduceMin"}
_POOLS = {"reduce_window_sum": ("Sum", 0), "reduce_window_max": ("Max", -np.inf)}


def _reduce(batch: Batch, step: Step) -> Operand:
    operator, axes = _REDUCTIONS[step.primitive.name], np.array(step.params["axes"], np.int64) + 1
    return batch.apply(
        operator, step.results[0].shape, *step.operands, axes, keepdims=0, noop_with_empty_axes=1
    )


def _product(batch: Batch, step: Step) -> Operand:
    """Any `dot_general` is a stack of matrix products."""
    summed, stacked = step.params["dimension_numbers"]
    left, right = step.operands
    left_free, right_free = (
        [axis for axis in range(len(one.shape)) if axis not in (*summed[side], *stacked[side])]
        for side, one in enumerate(step.operands)
    )

    def matrices(operand: Operand, stack: Sequence[int], *sides: Sequence[int]) -> Operand:
        groups = [stack, *sides] if stack else sides
        ordered = batch.transpose(operand, [axis for group in groups for axis in group])
        sizes = [math.prod(operand.shape[axis] for axis in group) for group in groups]
        return batch.reshape(ordered, sizes)

    left = matrices(left, stacked[0], left_free, summed[0])
    right = matrices(right, stacked[1], summed[1], right_free)
    product = batch.apply("MatMul", (*left.shape[:-1], right.shape[-1]), left, right)
    return batch.reshape(product, step.results[0].shape)


def _convolve(batch: Batch, step: Step) -> Operand:
    (inputs, kernel), params, graph = step.operands, step.params, batch.graph
    if (
        isinstance(kernel, Variable)
        or max(*params["lhs_dilation"], params["batch_group_count"]) > 1
    ):
        raise NotImplementedError("transposed, or with a kernel that depends on the row")
    input_order, kernel_order, output_order = params["dimension_numbers"]
    inputs = batch.transpose(inputs, input_order)
    # ONNX has one axis for the rows and for the convolution's own batch.
    merged = graph.node("Reshape", batch.tensor(inputs), [-1, *inputs.shape[1:]])
    convolved = graph.node(
        "Conv",
        merged,
        kernel.transpose(kernel_order),
        strides=params["window_strides"],
        pads=np.array(params["padding"]).T.ravel().tolist(),
        dilations=params["rhs_dilation"],
        group=params["feature_group_count"],
    )
    shape = [step.results[0].shape[axis] for axis in output_order]
    outputs = batch.variable(graph.node("Reshape", convolved, [-1, *shape]), shape, inputs.dtype)
    return batch.transpose(outputs, np.argsort(output_order).tolist())


def _pool(batch: Batch, step: Step) -> Operand:
    """Combine one strided slice for each place in the window."""
    params, shape = step.params, step.results[0].shape
    if max(*params["base_dilation"], *params["window_dilation"]) > 1:
        raise NotImplementedError("dilated")
    operator, neutral = _POOLS[step.primitive.name]
    padded = batch.pad(step.operands[0], params["padding"], neutral)
    strides = params["window_strides"]
    spans = np.multiply(shape, strides)
    taps = [
        batch.slice(padded, list(map(range, starts, starts + spans, strides)))
        for starts in np.ndindex(params["window_dimensions"])
    ]
    return batch.apply(operator, shape, *taps)


RULES = {
    **dict.fromkeys(_REDUCTIONS, _reduce),
    **dict.fromkeys(_POOLS, _pool),
    "conv_general_dilated": _convolve,
    "dot_general": _product,
}
