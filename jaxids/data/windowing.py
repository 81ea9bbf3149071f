"""Decide how long a window may be. Its other rows must not give a row's label away."""

import numpy as np

from jaxids.data.parts import sliding_windows
from jaxids.data.patterns import neighbour_agreement
from jaxids.data.splits import TEST, VALIDATION

# Neighbours that agree this far beyond chance give the label away to a window.
_TELLING_ORDER = 0.25
# So do parts in which this many more of a class's rows follow one of their own than really did.
_TELLING_CUT = 0.1
_STANDARD_ERRORS = 3


def choose_window(
    labels: np.ndarray,
    sources: np.ndarray,
    times: np.ndarray | None,
    parts: np.ndarray,
    wanted: int | None,
    default: int,
    notes: list[str],
) -> int:
    """The user's `wanted` length, or else the model's `default` where that is safe."""
    window = wanted or default
    if window == 1:
        return 1
    if times is None and neighbour_agreement(labels) >= _TELLING_ORDER:
        finding = (
            "Neighbouring rows share a label far more often than chance, "
            "and there is no time column"
        )
        mend = ""
    elif times is not None and _split_sorts_classes(labels, sources, times, parts):
        finding = "Cutting each class at its own time parts rows from their real neighbours"
        mend = " data.split=strictly-chronological keeps them together."
    else:
        return window
    if wanted is None:
        notes.append(f"{finding}: the order reveals the label, so each window is one row.{mend}")
        return 1
    notes.append(
        f"{finding}: windows of {wanted} rows reveal the label and inflate the score.{mend}"
    )
    return wanted


def _split_sorts_classes(
    labels: np.ndarray, sources: np.ndarray, times: np.ndarray, parts: np.ndarray
) -> bool:
    """Whether a scored part holds runs of one class that the capture itself did not."""

    def follows_own_class(rows: np.ndarray) -> np.ndarray:
        previous = rows[sliding_windows(sources[rows], times[rows], 2)[:, 0]]
        return ((labels[previous] == labels[rows]) & (previous != rows)).astype(int)

    in_capture = follows_own_class(np.arange(len(labels)))
    for part in (VALIDATION, TEST):
        rows = np.flatnonzero(parts == part)
        change = follows_own_class(rows) - in_capture[rows]
        count, excess, changed = (
            np.bincount(labels[rows], weights) for weights in (None, change, np.abs(change))
        )
        if np.any(excess > np.maximum(_TELLING_CUT * count, _STANDARD_ERRORS * np.sqrt(changed))):
            return True
    return False
