"""Arrays of one example, held in an ONNX graph for many examples at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxids.export.graph import Graph
from jaxids.export.tracing import Operand, Variable


class Batch:
    """A variable's tensor is `[rows, *variable.shape]`. A constant has no axis of rows.

    Shapes and axes are those of one example, so the trace needs no symbolic size.
    """

    def __init__(self, graph: Graph, argument: Variable, tensor: str) -> None:
        self.graph = graph
        self.tensors = {argument: tensor}
        self.rows = graph.node("Shape", tensor, end=1)

    def tensor(self, operand: Operand) -> str:
        """The operand's tensor, which for a constant relies on broadcasting."""
        if isinstance(operand, Variable):
            return self.tensors[operand]
        return self.graph.constant(operand)

    def variable(self, tensor: str, shape: Sequence[int], dtype: np.dtype) -> Variable:
        variable = Variable(tuple(shape), dtype)
        self.tensors[variable] = tensor
        return variable

    def apply(
        self, operator: str, shape: Sequence[int], first: Operand, *rest: Any, **attributes: Any
    ) -> Variable:
        """Apply an operator whose result has `shape`, and the type of `first`."""
        others = (self.tensors[one] if isinstance(one, Variable) else one for one in rest)
        tensor = self.graph.node(operator, self.tensor(first), *others, **attributes)
        return self.variable(tensor, shape, first.dtype)

    def reshape(self, operand: Operand, shape: Sequence[int]) -> Operand:
        if not isinstance(operand, Variable):
            return operand.reshape(shape)
        if operand.shape == tuple(shape):
            return operand
        return self.apply("Reshape", shape, operand, [0, *shape])  # 0 keeps the rows

    def transpose(self, operand: Operand, order: Sequence[int]) -> Operand:
        if not isinstance(operand, Variable):
            return operand.transpose(order)
        shape = [operand.shape[axis] for axis in order]
        moved = [axis for axis in order if operand.shape[axis] > 1]
        if moved == sorted(moved):
            return self.reshape(operand, shape)
        return self.apply("Transpose", shape, operand, perm=[0, *(axis + 1 for axis in order)])

    def broadcast(self, operand: Operand, shape: Sequence[int]) -> Variable:
        """Stretch the axes of size one, and give a constant its rows."""
        if isinstance(operand, Variable) and operand.shape == tuple(shape):
            return operand
        target = self.graph.node("Concat", self.rows, np.array(shape, np.int64), axis=0)
        return self.apply("Expand", shape, self.ranked(operand, len(shape)), target)

    def ranked(self, operand: Operand, rank: int) -> Operand:
        """Give a scalar variable `rank` axes, so that its rows line up with those of others."""
        is_scalar = isinstance(operand, Variable) and not operand.shape
        return self.reshape(operand, (1,) * rank) if is_scalar else operand

    def slice(self, operand: Operand, ranges: Sequence[range]) -> Operand:
        """Keep a range of each axis."""
        shape = tuple(map(len, ranges))
        cuts = [
            (kept.start, kept.stop, axis + 1, kept.step)
            for axis, kept in enumerate(ranges)
            if shape[axis] != operand.shape[axis]
        ]
        return self.apply("Slice", shape, operand, *np.array(cuts).T) if cuts else operand

    def pad(self, operand: Operand, widths: Sequence[Sequence[int]], fill: Any) -> Operand:
        """Pad each axis by its pair of `widths`."""
        if not np.any(widths):
            return operand
        shape = [size + sum(pair) for size, pair in zip(operand.shape, widths, strict=True)]
        pads = np.array([(0, 0), *widths]).T.ravel()
        return self.apply("Pad", shape, operand, pads, np.asarray(fill, operand.dtype))
