"""Any JAX function of one example, as ONNX nodes that answer for many."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import Array

from jaxids.export import elementwise, movement, reductions
from jaxids.export.batch import Batch
from jaxids.export.graph import Graph
from jaxids.export.tracing import Step, Variable, trace

# A rule returns the step's result, or a list of them. It raises `NotImplementedError` for a
# variant of its primitive that it does not cover.
RULES: dict[str, Callable[[Batch, Step], Any]] = {
    **elementwise.RULES,
    **movement.RULES,
    **reductions.RULES,
}
_TYPES = ("float32", "int32", "bool")


class UntranslatableError(Exception):
    """The message names a JAX primitive, and the variant of it."""


def translate(
    graph: Graph, function: Callable[[Array], Array], examples: str, shape: Sequence[int]
) -> str:
    """Map `function` over the float32 tensor `examples`, which is `[rows, *shape]`."""
    argument = Variable(tuple(shape), np.dtype(np.float32))
    steps, result = trace(function, argument)
    batch = Batch(graph, argument, examples)
    for step in steps:
        try:
            _translate_step(batch, step)
        except NotImplementedError as variant:
            raise UntranslatableError(f"{step.primitive.name!r} {variant}".strip()) from None
    return batch.tensor(batch.broadcast(result, result.shape))


def _translate_step(batch: Batch, step: Step) -> None:
    if step.primitive.name not in RULES:
        raise NotImplementedError
    if step.results[0].dtype.name not in _TYPES:
        raise NotImplementedError(f"in {step.results[0].dtype}")
    made = RULES[step.primitive.name](batch, step)
    for result, one in zip(step.results, made if isinstance(made, list) else [made], strict=True):
        batch.tensors[result] = batch.tensor(one)
