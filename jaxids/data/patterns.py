"""Small statistics that the audit judges columns and row order by."""

import numpy as np

_SAMPLE_ROWS = 5000
_ROWS_PER_CLASS = 20
_MAX_CLASSES = 100


def sample_rows(labels: np.ndarray) -> np.ndarray:
    """A fixed sample of rows, in order, with some of even the rarest class."""
    random = np.random.default_rng(0)
    chosen = [random.choice(len(labels), min(_SAMPLE_ROWS, len(labels)), replace=False)]
    for label in range(min(labels.max() + 1, _MAX_CLASSES)):
        members = np.flatnonzero(labels == label)
        chosen.append(random.choice(members, min(_ROWS_PER_CLASS, len(members)), replace=False))
    return np.unique(np.concatenate(chosen))


def neighbour_agreement(labels: np.ndarray) -> float:
    """How often neighbouring rows share a label: 0 by chance, and 1 always."""
    chance = np.square(np.bincount(labels) / len(labels)).sum()
    if chance == 1:
        return 0.0
    return float((np.mean(labels[1:] == labels[:-1]) - chance) / (1 - chance))


def explained(codes: np.ndarray, by: np.ndarray) -> float:
    """The share of the entropy of `codes` that knowing `by` removes (Theil's U)."""
    total, joint = _entropy(codes), by.astype(np.int64) * (codes.max() + 1) + codes
    return (total + _entropy(by) - _entropy(joint)) / total if total else 0.0


def _entropy(codes: np.ndarray) -> float:
    shares = np.bincount(codes) / len(codes)
    return float(-(shares[shares > 0] * np.log(shares[shares > 0])).sum())


def looks_serial(numbers: np.ndarray) -> bool:
    """Whole, nearly all different and evenly spread, where traffic's sizes are heavy-tailed."""
    distinct = np.unique(numbers).astype(np.float64)
    if len(distinct) < max(20, 0.95 * len(numbers)) or not np.isfinite(distinct).all():
        return False
    spread = (distinct - distinct[0]) / np.ptp(distinct)
    evenly = np.abs(spread - np.linspace(0, 1, len(distinct))).max() < 0.15
    return bool(evenly and not (distinct % 1).any())
