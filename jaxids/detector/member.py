"""What every voter in a detector has in common."""

import abc
import dataclasses
import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar, Self

import jax
import numpy as np
from jax import Array
from joblib import cpu_count

from jaxids.data.parts import Part

ROWS_AT_ONCE = 512
_THREADS = min(cpu_count(), 8)


class Member(abc.ABC):
    """A frozen dataclass of arrays, JSON values and dicts of them, so storing needs no pickle."""

    kind: ClassVar[str]
    __dataclass_fields__: ClassVar[dict[str, Any]]

    @abc.abstractmethod
    def probabilities(self, part: Part) -> np.ndarray:
        """Answer for each example: float32 `[examples, classes]`."""

    def to_tree(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        return cls(**tree)

    @functools.cached_property
    def _placed(self) -> dict[str, Any]:
        """The fields that hold numbers, moved to the device once for all calls."""
        return jax.device_put(self._numbers())

    def _numbers(self) -> dict[str, Any]:
        return self.to_tree()


def own_rows(part: Part) -> np.ndarray:
    """Each example's own row, without the rest of its window: `[examples, features]`."""
    return part.rows[part.windows[:, -1]]


def in_chunks(
    function: Callable[[np.ndarray], Array], examples: np.ndarray, size: int = ROWS_AT_ONCE
) -> np.ndarray:
    """Map over `examples` in chunks of one shape, so that one program serves any number.

    Another shape would round differently, and a row's answer would depend on its company.
    """

    def answer(first: int) -> np.ndarray:
        chunk = examples.take(np.arange(first, first + size), axis=0, mode="clip")
        return np.asarray(function(chunk))

    answers = [answer(0)]  # alone, since it may compile
    # A chunk on each core is faster than all the cores on each chunk.
    with ThreadPoolExecutor(_THREADS) as pool:
        answers += pool.map(answer, range(size, len(examples), size))
    return np.concatenate(answers)[: len(examples)]
