"""Which part each row goes to. Every split is a way to cut a line of rows into shares."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxids.data.settings import SplitKind

TRAIN, VALIDATION, TEST = range(3)
PART_NAMES = ("train", "validation", "test")


@dataclass(frozen=True)
class Lineup:
    """Rows gathered into units that stay together, and the units queued within strata.

    `unit` [rows] gives each row's unit. `rank` [units] is a unit's place in its stratum, and
    `size` [units] is the number of units in that stratum.
    """

    unit: np.ndarray
    rank: np.ndarray
    size: np.ndarray

    def parts(self, test_share: float, validation_share: float) -> np.ndarray:
        """Each row's part. The end of each stratum is tested, and what precedes it validates.

        A stratum's first unit always trains, and a stratum of three fills all three parts.
        """
        tested = _share_of(self.size, test_share)
        validated = _share_of(self.size - tested, validation_share)
        from_end = self.size - self.rank
        parts = np.select(
            [from_end <= tested, from_end <= tested + validated], [TEST, VALIDATION], TRAIN
        )
        return parts.astype(np.int8)[self.unit]

    def folds(self, count: int) -> np.ndarray:
        """Each row's fold: equal, contiguous blocks of each stratum."""
        return (self.rank * count // self.size)[self.unit]


def _share_of(size: np.ndarray, share: float) -> np.ndarray:
    return np.minimum(np.maximum(np.rint(size * share), share > 0), size - 1).astype(np.int64)


@dataclass(frozen=True)
class Splitter:
    """All that a split may look at, each array having one entry for each row."""

    kind: SplitKind
    labels: np.ndarray
    hashes: np.ndarray
    times: np.ndarray | None
    groups: np.ndarray | None
    seed: int

    def lineup(self, rows: np.ndarray) -> Lineup:
        """Queue some of the rows for cutting."""
        labels, random = self.labels[rows], np.random.default_rng(self.seed)
        if self.kind == "random":
            return _queue(np.arange(len(rows)), labels, random.permutation(len(rows)))
        if self.kind == "chronological":
            assert self.times is not None
            return _queue(np.arange(len(rows)), labels, self.times[rows])
        if self.kind == "strictly-chronological":
            assert self.times is not None
            return _queue(np.arange(len(rows)), np.zeros_like(labels), self.times[rows])
        if self.groups is not None:
            unit, groups = pd.factorize(self.groups[rows])
            if len(groups) > 1:  # One group left to train on still has to yield validation rows.
                return _queue(
                    unit, np.zeros(len(groups), np.int32), random.permutation(len(groups))
                )
        unit, distinct = pd.factorize(self.hashes[rows])
        return _queue(unit, _rarest_label(unit, labels), random.permutation(len(distinct)))

    def parts(
        self, test_share: float, validation_share: float, tested: np.ndarray | None = None
    ) -> np.ndarray:
        """Each row's part. `tested` [rows] marks the test rows, where the user chose them."""
        if tested is None and self.kind != "group":
            return self.lineup(np.arange(len(self.labels))).parts(test_share, validation_share)
        if tested is None:
            tested = self.lineup(np.arange(len(self.labels))).parts(test_share, 0) == TEST
        parts = np.full(len(self.labels), TEST, np.int8)
        parts[~tested] = self.lineup(np.flatnonzero(~tested)).parts(0, validation_share)
        return parts


def _queue(unit: np.ndarray, strata: np.ndarray, keys: np.ndarray) -> Lineup:
    """Rank the units by key within their strata. Ties keep the order of the source."""
    order = np.argsort(keys, kind="stable")
    order = order[np.argsort(strata[order], kind="stable")]
    sizes = np.bincount(strata)
    rank = np.empty(len(order), np.int64)
    rank[order] = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[strata[order]]
    return Lineup(unit, rank, sizes[strata])


def _rarest_label(unit: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Identical rows with different labels count for the class that can least spare them."""
    by_rarity = np.argsort(np.bincount(labels), kind="stable")
    rarest = np.full(unit.max() + 1, len(by_rarity))
    np.minimum.at(rarest, unit, np.argsort(by_rarity)[labels])
    return by_rarity[rarest]


def repeat_counts(hashes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For the first of each set of identical rows, their number. For the others, zero."""
    codes, _ = pd.factorize(hashes + labels.astype(np.uint64))
    # Codes are given out in order, so a row is a first where the running maximum rises.
    firsts = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0
    counts = np.zeros(len(codes), np.int32)
    counts[firsts] = np.bincount(codes)
    return counts
