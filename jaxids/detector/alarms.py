"""When a row is an alarm, and the threshold that keeps false alarms to a given rate."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from jaxids.errors import InputError

_KEPT_SCORES = 2048
# The threshold's odds lie this far above a benign row's. Traffic repeats itself, and rounding
# on another device must not lift all the copies of that row over the threshold.
_MARGIN = 1e-3


def alarm_scores(probabilities: np.ndarray, benign: int) -> np.ndarray:
    """1 - P(benign) for `[rows, classes]`, without the subtraction that rounds sure rows alike."""
    by_class = probabilities.T.astype(np.float64)
    attack = sum(np.delete(by_class, benign, axis=0))
    return attack / (attack + by_class[benign])


def thresholded(probabilities: np.ndarray, benign: int, threshold: float) -> np.ndarray:
    """The likeliest attack of each row whose score is above `threshold`, and else `benign`."""
    attacks = np.where(np.arange(probabilities.shape[1]) == benign, -1, probabilities)
    is_alarm = alarm_scores(probabilities, benign) > threshold
    return np.where(is_alarm, attacks.argmax(axis=1), benign)


def check_rate(rate: float, benign_rows: int | None) -> None:
    """Refuse a rate that so many validation rows cannot resolve. None means no benign class."""
    if not 0 < rate < 1:
        raise InputError(f"--max-fpr is a share between 0 and 1, not {rate:g}. For 1%, write 0.01.")
    if benign_rows is None:
        raise InputError(
            "--max-fpr needs a benign class, and none of the classes is known to be one. "
            "Search with --set data.benign=CLASS."
        )
    if benign_rows < (needed := math.ceil(round(1 / rate, 6))):
        # Rounded up, so that the rate that is offered is not refused in turn.
        least = math.ceil(1e6 / max(benign_rows, 1)) / 1e6
        raise InputError(
            f"--max-fpr {rate:g} takes at least {needed:,} benign validation rows to resolve, and "
            f"there are {benign_rows:,}. "
            + (f"Ask for {least:g} or more, or search" if least < 1 else "Search")
            + " on more benign rows."
        )


@dataclass(frozen=True)
class BenignScores:
    """The alarm scores of the benign validation rows: the highest all, and the rest thinned."""

    ranks: np.ndarray  # ascending, from 1 for the highest score to the number of rows
    scores: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray) -> Self:
        spaced = np.geomspace(1, len(scores), _KEPT_SCORES) if len(scores) else np.empty(0)
        ranks = np.unique(spaced.round().astype(np.int64))
        return cls(ranks, np.sort(scores)[-ranks])

    @property
    def rows(self) -> int:
        return int(self.ranks.max(initial=0))

    def threshold(self, rate: float) -> float:
        """A new benign row outscores the k-th highest of n with a chance of k / (n + 1) at most."""
        allowed = self.ranks.searchsorted(rate * (self.rows + 1), side="right")
        score = float(self.scores[allowed - 1])
        return score + _MARGIN * score * (1 - score)
