"""Keep a table that is too large for the device on the host, and bring it over in shards."""

import functools
from collections.abc import Callable

import numpy as np

from jaxids.data.parts import Part

DATA_SHARE = 0.5
"""Of the memory limit, the most that rows may take."""


def count_fitting_examples(part: Part, max_bytes: float) -> int:
    """Count the examples that surely fit in `max_bytes`. Those of a sample may share no rows."""
    if sum(column.nbytes for column in part) <= max_bytes:
        return len(part.labels)
    window = part.windows.shape[1]
    return max(1, int(max_bytes // (window * (part.rows[0].nbytes + 4) + 8)))


def split_into_shards(part: Part, max_bytes: float, seed: int) -> list[Callable[[], Part]]:
    """Return builders of equal random shards of `part`, so that all share their executables."""
    total = len(part.labels)
    count = -(-total // count_fitting_examples(part, max_bytes))
    if count <= 1:
        return [lambda: part]
    order = np.resize(np.random.default_rng(seed).permutation(total), (count, -(-total // count)))
    return [functools.partial(_gather_examples, part, np.sort(indices)) for indices in order]


def _gather_examples(part: Part, indices: np.ndarray) -> Part:
    windows = part.windows[indices]
    own = np.arange(windows.size, dtype=np.int32).reshape(windows.shape)
    return Part(part.rows[windows.ravel()], own, part.labels[indices], part.weights[indices])
