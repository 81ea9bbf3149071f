"""When a trial stops training. The rules read validation scores only, so a resume repeats them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxids.models.family import Column
from jaxids.population.data import get_namespace
from jaxids.population.fitness import Score

FIRST_RUNG_EPOCHS = 3


class EarlyStopping(NamedTuple):
    """Each trial's best evaluation so far, as NumPy or JAX arrays of one shape."""

    best: Score
    stale_count: Column  # evaluations since `best`
    is_stopped: Column

    @classmethod
    def create(cls, shape: tuple[int, ...]) -> "EarlyStopping":
        best = Score(*(np.full(shape, np.nan, np.float32) for _ in Score._fields))
        return cls(best, np.zeros(shape, np.int32), np.zeros(shape, bool))

    def update(self, scores: Score, is_scored: Column, patience: int) -> "EarlyStopping":
        """Record the `scores` where `is_scored`.

        With a `patience`, the best has the lowest loss, and that many evaluations without a lower
        one stop the trial. With 0 the best is the last finite one. Divergence always stops.
        """
        xp = get_namespace(scores.loss)
        has_diverged = xp.isnan(scores.loss)
        is_best = is_scored & ~has_diverged
        if patience:
            is_best &= ~(scores.loss >= self.best.loss)
        best = Score(*(xp.where(is_best, *pair) for pair in zip(scores, self.best, strict=True)))
        stale_count = xp.where(is_best, 0, self.stale_count + is_scored)
        stops = has_diverged | (stale_count >= (patience or np.inf))
        return EarlyStopping(best, stale_count, self.is_stopped | (is_scored & stops))


def count_plateaus(losses: Sequence[float]) -> int:
    """Count how often two more consecutive `losses` were not below the lowest before them."""
    lowest, stale_count, plateau_count = np.inf, 0, 0
    for loss in losses:
        lowest, stale_count = (loss, 0) if loss < lowest else (lowest, stale_count + 1)
        plateau_count += stale_count > 0 and stale_count % 2 == 0
    return plateau_count


@dataclass(frozen=True)
class EpochHalving:
    """After 3, 6, 12, ... epochs the worse half of the trials stop, until `keep_count` are left."""

    keep_count: int
    exempt: Collection[int] = ()

    def get_promoted(self, histories: Sequence[Sequence[Score]]) -> list[int]:
        """Return the indices of the trials that every rung within `histories` has promoted."""
        promoted = [index for index in range(len(histories)) if index not in self.exempt]
        rung, epoch_count = FIRST_RUNG_EPOCHS, max(map(len, histories))
        while rung <= epoch_count and len(promoted) > self.keep_count:
            lowest = [
                np.fmin.reduce([np.inf, *(score.loss for score in histories[index][:rung])])
                for index in promoted
            ]
            order = np.argsort(lowest, kind="stable")[
                : max(self.keep_count, -(-len(promoted) // 2))
            ]
            promoted, rung = [promoted[position] for position in order], 2 * rung
        return sorted([*promoted, *self.exempt])
