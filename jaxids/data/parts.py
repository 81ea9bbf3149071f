"""The arrays that a network trains on, and what can be done with them."""

from typing import NamedTuple

import numpy as np

_SMOTE_NEIGHBOURS = 5


class Part(NamedTuple):
    """Examples as windows of indices into `rows`, so that no row is stored twice."""

    rows: np.ndarray  # float32 [R, F]
    windows: np.ndarray  # int32 [n, window]; the last index is the example's own row
    labels: np.ndarray  # int32 [n]
    weights: np.ndarray  # float32 [n]


def sliding_windows(streams: np.ndarray, times: np.ndarray | None, length: int) -> np.ndarray:
    """For each row, the last `length` rows of its stream up to itself: int32 [rows, length].

    Rows follow `times`, or else their own order. A stream's first row fills in for the rows
    before it.
    """
    positions = np.arange(len(streams), dtype=np.int32)
    if length == 1:
        return positions[:, None]
    order = np.lexsort((streams,) if times is None else (times, streams))
    starts = np.searchsorted(streams[order], streams[order])
    windows = np.empty((len(order), length), np.int32)
    for step in range(length):
        windows[order, -1 - step] = order[np.maximum(positions - step, starts)]
    return windows


def class_weights(labels: np.ndarray, n_classes: int) -> np.ndarray:
    """Inverse-frequency weights n / (C * n_c), float32 [n_classes]. An absent class gets 0."""
    counts = np.bincount(labels, minlength=n_classes)[:n_classes]
    weights = counts.sum() / (np.count_nonzero(counts) * np.maximum(counts, 1))
    return np.where(counts > 0, weights, 0).astype(np.float32)


def subsample(part: Part, n: int, seed: int) -> Part:
    """`n` examples in the classes' proportions, with every class present if `n` allows.

    Only the rows that those examples use are kept.
    """
    if n >= len(part.labels):
        return part
    random = np.random.default_rng(seed)
    # Each class is spread evenly over [0, 1) from 0, so any prefix of the order is stratified.
    position = np.empty(len(part.labels))
    for label in np.unique(part.labels):
        members = np.flatnonzero(part.labels == label)
        position[members] = random.permutation(len(members)) / len(members)
    chosen = np.sort(np.argsort(position, kind="stable")[:n])
    used, windows = np.unique(part.windows[chosen], return_inverse=True)
    return Part(
        part.rows[used],
        windows.reshape(n, -1).astype(np.int32),
        part.labels[chosen],
        part.weights[chosen],
    )


def smote(part: Part, share: float, seed: int) -> Part:
    """Add synthetic windows until each class is `share` of the largest (Chawla and others, 2002).

    A class of one example has no neighbour to move towards, and stays as it is.
    """
    from imblearn.over_sampling import SMOTE  # Slow to import, and seldom used.

    counts = np.bincount(part.labels)
    target = int(share * counts.max())
    for label in np.flatnonzero((counts > 1) & (counts < target)):
        real = part.rows[part.windows[part.labels == label]].reshape(counts[label], -1)
        sampler = SMOTE(
            sampling_strategy={1: target},
            k_neighbors=min(_SMOTE_NEIGHBOURS, len(real) - 1),
            random_state=seed,
        )
        # SMOTE insists on a second class but never looks at it, so one row stands in for it.
        given = np.concatenate([real, real[:1]])
        resampled, _ = sampler.fit_resample(given, np.append(np.ones(len(real), int), 0))
        part = _with_windows(part, resampled[len(given) :], int(label))
    return part


def _with_windows(part: Part, flat_windows: np.ndarray, label: int) -> Part:
    count, rows = len(flat_windows), flat_windows.reshape(-1, part.rows.shape[1])
    windows = len(part.rows) + np.arange(len(rows), dtype=np.int32).reshape(count, -1)
    added = Part(rows, windows, np.full(count, label, np.int32), np.ones(count, np.float32))
    return Part(*(np.concatenate(pair) for pair in zip(part, added, strict=True)))


def flatten_examples(part: Part) -> np.ndarray:
    """Return `[examples, window * features]`."""
    return part.rows[part.windows].reshape(len(part.labels), -1)
