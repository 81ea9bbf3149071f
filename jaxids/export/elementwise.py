"""JAX's element-wise primitives in ONNX. A mask that is known to hide nothing vanishes here."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxids.export.batch import Batch
from jaxids.export.tracing import Operand, Step, Variable

_OPERATORS = {
    **{"add": "Add", "sub": "Sub", "mul": "Mul", "div": "Div", "pow": "Pow", "neg": "Neg"},
    **{"max": "Max", "min": "Min", "abs": "Abs", "sign": "Sign", "floor": "Floor", "ceil": "Ceil"},
    **{"exp": "Exp", "log": "Log", "sqrt": "Sqrt", "erf": "Erf", "logistic": "Sigmoid"},
    **{"sin": "Sin", "cos": "Cos", "tanh": "Tanh", "and": "And", "or": "Or", "not": "Not"},
    **{"eq": "Equal", "lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual"},
}
# Each takes `Graph.node`, the number one, and the operands.
_FORMULAS: dict[str, Callable[..., str]] = {
    "clamp": lambda node, one, low, x, high: node("Min", node("Max", x, low), high),
    "erfc": lambda node, one, x: node("Sub", one, node("Erf", x)),
    "expm1": lambda node, one, x: node("Sub", node("Exp", x), one),
    "log1p": lambda node, one, x: node("Log", node("Add", x, one)),
    "ne": lambda node, one, x, y: node("Not", node("Equal", x, y)),
    "rsqrt": lambda node, one, x: node("Div", one, node("Sqrt", x)),
    "square": lambda node, one, x: node("Mul", x, x),
}
_NEUTRAL = {"add": 0, "mul": 1, "and": True, "or": False, "max": -np.inf, "min": np.inf}


def _operator(batch: Batch, step: Step) -> Operand:
    name, shape = step.primitive.name, step.results[0].shape
    if name in _NEUTRAL:
        for one, other in (step.operands, step.operands[::-1]):
            if _is_all(one, _NEUTRAL[name]):
                return batch.broadcast(other, shape)
    return _result(batch, step, batch.graph.node(_OPERATORS[name], *_tensors(batch, step)))


def _formula(batch: Batch, step: Step) -> Operand:
    formula, one = _FORMULAS[step.primitive.name], np.ones((), step.results[0].dtype)
    return _result(batch, step, formula(batch.graph.node, one, *_tensors(batch, step)))


def _select(batch: Batch, step: Step) -> Operand:
    which, *cases = step.operands
    for number, case in enumerate(cases):
        if _is_all(which, number):
            return batch.broadcast(case, step.results[0].shape)
    if which.dtype != bool:
        raise NotImplementedError("by an integer")
    condition, if_false, if_true = _tensors(batch, step)
    test = batch.graph.producers.get(condition)
    # ReLU and max-pooling are written as selects, and onnxruntime's Where is slow.
    if test and test.op_type == "Greater" and list(test.input) == [if_true, if_false]:
        return _result(batch, step, batch.graph.node("Max", if_true, if_false))
    return _result(batch, step, batch.graph.node("Where", condition, if_true, if_false))


def _integer_power(batch: Batch, step: Step) -> Operand:
    (base,) = step.operands
    return batch.apply("Pow", base.shape, base, np.array(step.params["y"], base.dtype))


def _convert(batch: Batch, step: Step) -> Operand:
    (tensor,) = _tensors(batch, step)
    return _result(batch, step, batch.graph.cast(tensor, step.results[0].dtype))


def _tensors(batch: Batch, step: Step) -> list[str]:
    """The operands, ready to broadcast. A constant of one repeated value becomes a scalar."""
    shape = step.results[0].shape
    sets_shape = any(isinstance(one, Variable) and one.shape == shape for one in step.operands)

    def compact(operand: Operand) -> Operand:
        if isinstance(operand, Variable):
            return batch.ranked(operand, len(shape))
        first = np.asarray(operand.flat[0])
        return first if sets_shape and _is_all(operand, first) else operand

    return [batch.tensor(compact(one)) for one in step.operands]


def _is_all(operand: Operand, value: Any) -> bool:
    return not isinstance(operand, Variable) and bool(np.all(operand == value))


def _result(batch: Batch, step: Step, tensor: str) -> Variable:
    return batch.variable(tensor, step.results[0].shape, step.results[0].dtype)


RULES = {
    **dict.fromkeys(_OPERATORS, _operator),
    **dict.fromkeys(_FORMULAS, _formula),
    "convert_element_type": _convert,
    "integer_pow": _integer_power,
    "select_n": _select,
}
