"""A JAX function of one array, as a flat list of steps with every constant worked out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.extend.core import Primitive, Var, jaxprs_in_params

# These only wrap a function, to say how it is compiled or differentiated.
_CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2"}


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class Variable:
    """An array that depends on the function's argument."""

    shape: tuple[int, ...]
    dtype: np.dtype


Operand = Variable | np.ndarray


class Step(NamedTuple):
    primitive: Primitive
    params: dict[str, Any]
    operands: list[Operand]
    results: list[Variable]


def trace(function: Callable[[Array], Array], argument: Variable) -> tuple[list[Step], Operand]:
    """The steps that lead from `argument` to the function's result, and that result."""
    with jax.disable_jit():  # which also unrolls scans
        traced = jax.make_jaxpr(function)(jax.ShapeDtypeStruct(argument.shape, argument.dtype))
    steps: list[Step] = []

    @jax.jit  # one program for all the constants, where eager JAX would compile each operation
    def fold(consts: Sequence[Array]) -> tuple[list[list[Operand]], Operand]:
        (result,) = _walk(traced.jaxpr, [*consts, argument], steps)
        return [step.operands for step in steps], result

    operands, result = jax.device_get(fold(traced.consts))
    folded = [step._replace(operands=own) for step, own in zip(steps, operands, strict=True)]
    return _needed_for(result, folded), result


def _walk(jaxpr: Any, arguments: Sequence[Any], steps: list[Step]) -> list[Any]:
    """Evaluate what is constant in `jaxpr`, and add the rest to `steps`."""
    known = dict(zip((*jaxpr.constvars, *jaxpr.invars), arguments, strict=True))

    def read(atoms: Sequence[Any]) -> list[Any]:
        return [
            known[atom] if isinstance(atom, Var) else np.asarray(atom.val, atom.aval.dtype)
            for atom in atoms
        ]

    for equation in jaxpr.eqns:
        primitive, params, operands = equation.primitive, equation.params, read(equation.invars)
        if primitive.name in _CALLS:
            results = _walk(next(jaxprs_in_params(params)), operands, steps)
        elif any(isinstance(one, Variable) for one in operands):
            results = [Variable(one.aval.shape, one.aval.dtype) for one in equation.outvars]
            steps.append(Step(primitive, params, operands, results))
        else:
            results = jax.tree.leaves(primitive.bind(*operands, **params))
        known.update(zip(equation.outvars, results, strict=True))
    return read(jaxpr.outvars)


def _needed_for(result: Operand, steps: Sequence[Step]) -> list[Step]:
    needed, kept = {id(result)}, []
    for step in reversed(steps):
        if needed.intersection(map(id, step.results)):
            needed.update(map(id, step.operands))
            kept.append(step)
    return kept[::-1]
