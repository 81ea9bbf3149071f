"""An algorithm's constants: dataclass fields that know their valid range."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

from jaxids.errors import InputError


def constant[Number: (int, float)](
    default: Number, low: float = 0, high: float = math.inf
) -> Number:
    """Declare a constant from `low` to `high`. It is a whole number if `default` is an int."""
    return field(default=default, metadata={"range": (low, high)})


def fraction(default: float) -> float:
    """Declare a chance or a share."""
    return constant(default, 0, 1)


@dataclass(frozen=True)
class Constants:
    """Checks each declared constant, and stores it as the type of its default."""

    def __post_init__(self) -> None:
        for declared in fields(self):
            if "range" in declared.metadata:
                value = getattr(self, declared.name)
                kind: type = int if isinstance(declared.default, int) else float
                _check(declared.name, value, kind, *declared.metadata["range"])
                object.__setattr__(self, declared.name, kind(value))


def _check(name: str, value: Any, kind: type, low: float, high: float) -> None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if is_number and math.isfinite(value) and low <= value <= high and kind(value) == value:
        return
    noun = "a whole number" if kind is int else "a number"
    span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
    raise InputError(f"The optimizer option {name!r} must be {noun} {span}, not {value!r}.")
