"""When a generation's trials are evaluated, and which of them continue.

The functions take NumPy or JAX arrays, so the host's loop and the compiled one share them.
"""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from jaxids.models.family import Column
from jaxids.population.data import get_namespace
from jaxids.population.fitness import Score
from jaxids.population.stopping import EarlyStopping

REDUCTION_FACTOR = 3
RUNGS = (Fraction(1, 9), Fraction(1, 3))
"""The shares of its training after which a trial must be among the best third to continue."""


class Milestone(NamedTuple):
    """An evaluation after `numerator / denominator` of a trial's steps."""

    numerator: Column
    denominator: Column
    rung: Column = 0.0  # the rung that it decides, or 0

    def get_step_counts(self, total_step_counts: Column) -> Column:
        # In two parts, since the whole product could overflow int32.
        quotient, remainder = divmod(total_step_counts, self.denominator)
        return quotient * self.numerator - (-remainder * self.numerator // self.denominator)


class Schedule(NamedTuple):
    """How long the trials of a search train."""

    epochs: int = 1
    patience: int = 0
    uses_halving: bool = False

    @property
    def milestones(self) -> list[Milestone]:
        rungs = RUNGS if self.uses_halving else ()
        if not self.patience:
            return [
                *(Milestone(*one.as_integer_ratio(), float(one)) for one in rungs),
                Milestone(1, 1),
            ]
        # Early stopping counts whole epochs, so each rung falls on one before the last.
        by_epoch = {math.ceil(rung * self.epochs): float(rung) for rung in reversed(rungs)}
        earlier = (
            Milestone(epoch, self.epochs, by_epoch.get(epoch, 0.0))
            for epoch in range(1, self.epochs)
        )
        return [*earlier, Milestone(1, 1)]

    def get_rung_shares(self) -> list[tuple[float, float]]:
        """Return for each rung the share of the trials that train in it, and of their steps."""
        ends = [*map(float, RUNGS if self.uses_halving else ()), 1.0]
        return [(REDUCTION_FACTOR**-n, share) for n, share in enumerate(np.diff(ends, prepend=0))]


class Results(NamedTuple):
    score: Score
    trained: Column  # 1, or the rung at which successive halving stopped the trial


class Progress(NamedTuple):
    """A population between two milestones."""

    stopping: EarlyStopping  # [folds, trials]
    step_counts: Column  # [folds, trials], at the last evaluation
    is_promoted: Column  # [trials]
    trained: Column  # [trials]

    @classmethod
    def create(cls, fold_count: int, trial_count: int) -> "Progress":
        shape = (fold_count, trial_count)
        is_promoted, trained = np.ones(trial_count, bool), np.ones(trial_count, np.float32)
        return cls(EarlyStopping.create(shape), np.zeros(shape, np.int32), is_promoted, trained)

    @property
    def is_active(self) -> Column:
        return self.is_promoted & ~self.stopping.is_stopped

    def get_step_counts(self, milestone: Milestone, total_step_counts: Column) -> Column:
        """Return the step `[folds, trials]` to train to. An inactive trial's does not advance."""
        step_counts = milestone.get_step_counts(total_step_counts)
        return get_namespace(step_counts).where(self.is_active, step_counts, self.step_counts)

    def get_results(self, patience: int) -> Results:
        """Average over the folds. Without `patience` only divergence stops, and it scores NaN."""
        xp, has_diverged = get_namespace(self.trained), self.stopping.is_stopped & (not patience)
        columns = (xp.where(has_diverged, np.nan, column).mean(0) for column in self.stopping.best)
        return Results(Score(*columns), self.trained)

    def record(
        self, milestone: Milestone, step_counts: Column, scores: Score, patience: int
    ) -> "Progress":
        """Take the `scores` at `step_counts`, both `[folds, trials]`, and decide the rung."""
        xp = get_namespace(step_counts)
        stopping = self.stopping.update(scores, step_counts > self.step_counts, patience)
        progress = self._replace(stopping=stopping, step_counts=step_counts)
        fitness = xp.where(self.is_promoted, progress.get_results(patience).score.fitness, np.nan)
        keep_count = -(-self.is_promoted.sum() // REDUCTION_FACTOR)
        ranks = xp.argsort(xp.argsort(fitness, stable=True))  # NaN sorts last
        is_eliminated = (milestone.rung > 0) & ((ranks >= keep_count) | xp.isnan(fitness))
        trained = xp.where(is_eliminated & ~xp.isnan(fitness), milestone.rung, self.trained)
        return progress._replace(is_promoted=self.is_promoted & ~is_eliminated, trained=trained)


def penalize_stopped_trials(results: Results) -> Column:
    """Return a fitness that ranks a trial below every trial that passed more rungs."""
    fitness, trained = results.score.fitness, results.trained
    missed_count = sum(trained < float(rung) - 1e-3 for rung in (*RUNGS, 1))
    return (fitness / (1 + abs(fitness)) + 2 * missed_count).astype(np.float32)
