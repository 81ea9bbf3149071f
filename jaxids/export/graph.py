"""An ONNX graph under construction."""

import hashlib
import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

ML_DOMAIN = "ai.onnx.ml"
# The oldest with regular expressions, and with look-ups of float64 keys.
_OPSETS = (helper.make_opsetid("", 20), helper.make_opsetid(ML_DOMAIN, 4))

Dimensions = Sequence[int | str]


class Graph:
    """Tensors go by their names. Any other operand is a constant, and equal ones are shared."""

    def __init__(self, reserved: Collection[str]) -> None:
        names = (f"_{number}" for number in itertools.count())
        self._fresh_names = (name for name in names if name not in reserved)
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._constants: dict[tuple, onnx.TensorProto] = {}
        self.producers: dict[str, onnx.NodeProto] = {}

    def input(self, name: str, dtype: DTypeLike, shape: Dimensions) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, _element_type(dtype), shape))
        return name

    def output(self, name: str, tensor: str, dtype: DTypeLike, shape: Dimensions) -> None:
        self.producers[name] = helper.make_node("Identity", [tensor], [name])
        self._outputs.append(helper.make_tensor_value_info(name, _element_type(dtype), shape))

    def constant(self, value: ArrayLike) -> str:
        array = np.asarray(value)
        key = (array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest())
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, next(self._fresh_names))
        return self._constants[key].name

    def nodes(
        self, outputs: int, operator: str, *operands: ArrayLike, **attributes: Any
    ) -> list[str]:
        """Apply an operator that has several outputs."""
        inputs = [one if isinstance(one, str) else self.constant(one) for one in operands]
        names = list(itertools.islice(self._fresh_names, outputs))
        node = helper.make_node(operator, inputs, names, **attributes)
        self.producers |= dict.fromkeys(names, node)
        return names

    def node(self, operator: str, *operands: ArrayLike, **attributes: Any) -> str:
        return self.nodes(1, operator, *operands, **attributes)[0]

    def cast(self, tensor: str, dtype: DTypeLike) -> str:
        return self.node("Cast", tensor, to=_element_type(dtype))

    def join(self, tensors: Sequence[str], axis: int) -> str:
        return self.node("Concat", *tensors, axis=axis) if len(tensors) > 1 else tensors[0]

    def take_columns(self, table: str, columns: ArrayLike, width: int) -> str:
        """`table[:, columns]`, which is free where that is all `width` columns in order."""
        if np.array_equal(columns, range(width)):
            return table
        return self.node("Gather", table, np.asarray(columns, np.int64), axis=1)

    def model(self, metadata: Mapping[str, str]) -> onnx.ModelProto:
        """The finished model, without what its outputs do not need."""
        needed, nodes = {output.name for output in self._outputs}, []
        for name, node in reversed(self.producers.items()):
            if name == node.output[0] and needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        constants = [one for one in self._constants.values() if one.name in needed]
        graph = helper.make_graph(nodes[::-1], "detector", self._inputs, self._outputs, constants)
        model = helper.make_model_gen_version(graph, opset_imports=_OPSETS, producer_name="jaxids")
        helper.set_model_props(model, dict(metadata))
        return model


def _element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
