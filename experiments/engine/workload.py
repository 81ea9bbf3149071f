"""The candidates and rows that every side of a benchmark trains on. It needs only NumPy."""

import resource
import sys
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from experiments.engine.needs import WEIGHTS

CLASSES = 9
VALIDATION_ROWS = 1024
# One example's length and channels: N-BaIoT's grid, a window of NSL-KDD, or one plain row.
INPUTS = {"cnn": (23, 5), "lstm": (10, 122), "tcn": (41, 1), "mlp": (122, 1)}
PRECISIONS = ("float32", "tf32", "bfloat16")
# In each step Adam reads and writes the weights and two moments, the gradient is written and read,
# and the forward and backward passes each read the weights.
_BYTES_A_WEIGHT = 10 * 4
# Roughly a CPU core's. It only puts candidates in order.
_FLOPS_A_BYTE = 4


class Examples(NamedTuple):
    inputs: np.ndarray  # float32 [n, length, channels]
    labels: np.ndarray  # int64 [n]


@dataclass(frozen=True)
class Workload:
    """A candidate trains for one epoch of `train`, and is scored on `validation`."""

    model: str
    train: Examples
    validation: Examples
    classes: int = CLASSES
    precision: str = "float32"

    @property
    def layout(self) -> tuple[int, int, int]:
        """An example's length and channels, and the number of classes."""
        return (*self.train.inputs.shape[1:], self.classes)

    def flops(self, values: dict) -> float:
        """The arithmetic in the matrix products that one candidate cannot do without."""
        first, later, _ = WEIGHTS[self.model](values, *self.layout)
        training = 2 * first + 3 * later  # the inputs need no gradient
        rows, scored = len(self.train.labels), len(self.validation.labels)
        return 2.0 * (rows * training + scored * (first + later))

    def bytes_moved(self, values: dict) -> float:
        """The weights, gradients and Adam state that one candidate's steps read and write."""
        steps = -(-len(self.train.labels) // values["batch_size"])
        return 1.0 * _BYTES_A_WEIGHT * WEIGHTS[self.model](values, *self.layout).count * steps

    def costliest_first(self, candidates: list[dict]) -> list[dict]:
        return sorted(
            candidates, key=lambda one: -self.flops(one) - _FLOPS_A_BYTE * self.bytes_moved(one)
        )


def synthetic_workload(
    model: str, rows: int, precision: str = "float32", validation_rows: int = VALIDATION_ROWS
) -> Workload:
    """Overlapping Gaussian classes, so that candidates score differently."""
    random = np.random.default_rng(0)
    centres = 0.2 * random.standard_normal((CLASSES, *INPUTS[model]), np.float32)

    def draw(count: int) -> Examples:
        labels = random.integers(CLASSES, size=count)
        inputs = random.standard_normal((count, *centres.shape[1:]), np.float32)
        inputs += centres[labels]
        return Examples(inputs, labels)

    return Workload(model, draw(rows), draw(validation_rows), CLASSES, precision)


@dataclass(frozen=True)
class Timing:
    seconds: float
    mean_accuracy: float
    peak_bytes: int
    bucket_count: int | None = None
    compile_seconds: float | None = None  # before a warm timing
    standard_error: float | None = None  # of `seconds`, if they are scaled up from a sample

    def seconds_text(self) -> str:
        if self.standard_error is None:
            return f"{self.seconds:,.2f}"
        return f"{self.seconds:,.1f} ± {self.standard_error:,.1f} (estimate)"


class Outcome(NamedTuple):
    """One candidate's training by a peer."""

    seconds: float
    accuracy: float
    process: int
    peak_bytes: int  # of that process so far


def peak_resident_bytes(usage: resource.struct_rusage | None = None) -> int:
    """Of this process, unless another's `usage` is given."""
    usage = usage or resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
