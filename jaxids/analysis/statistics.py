"""Summaries and significance tests for scores that were repeated over seeds.

Tests are two-sided. A value that the scores cannot define, such as the SD of one, is NaN.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

ALPHA = 0.05

_DECIMALS = 12


class Spread(NamedTuple):
    mean: float
    sd: float
    lowest: float
    highest: float
    interval_low: float
    interval_high: float


class TTest(NamedTuple):
    t: float
    p: float


class SignedRanks(NamedTuple):
    positive_sum: float  # W⁺
    p: float
    effect_size: float  # |z| / √m, over the m pairs that differ


class Friedman(NamedTuple):
    mean_ranks: np.ndarray  # [methods]; the highest score has the highest rank
    chi_square: float
    p: float


def spread(scores: ArrayLike) -> Spread:
    """The sample SD, the extremes, and the 95% interval of the mean."""
    scores = np.asarray(scores, float)
    mean, sd = scores.mean(), scores.std(ddof=1) if len(scores) > 1 else np.nan
    margin = stats.t.ppf(1 - ALPHA / 2, len(scores) - 1) * sd / math.sqrt(len(scores))
    return Spread(*map(float, (mean, sd, scores.min(), scores.max(), mean - margin, mean + margin)))


def paired_t(differences: ArrayLike, test_to_training: float = 0.0) -> TTest:
    """Student's paired test, with Nadeau and Bengio's (2003) correction for overlapping splits.

    Splits of one table share rows, so their scores vary less than new tables' would. The variance
    of the mean is s² (1/m + `test_to_training`), the ratio of test rows to training rows.
    """
    differences = _rounded(differences)
    pairs = len(differences)
    if pairs < 2 or not differences.any():
        return TTest(np.nan, np.nan)
    if np.ptp(differences) == 0:  # the same lead every time
        return TTest(np.nan, 0.0)
    t = stats.ttest_1samp(differences, 0).statistic / math.sqrt(1 + pairs * test_to_training)
    return TTest(float(t), float(2 * stats.t.sf(abs(t), pairs - 1)))


def wilcoxon(differences: ArrayLike) -> SignedRanks:
    """The signed-rank test without the zeros. It is exact for 50 pairs, or for 13 with ties."""
    differences = _rounded(differences)
    differences = differences[differences != 0]
    pairs = len(differences)
    if not pairs:
        return SignedRanks(0.0, 1.0, 0.0)
    # The two-sided test reports the smaller sum, and the one-sided test W⁺.
    normal = stats.wilcoxon(differences, alternative="greater", method="asymptotic")
    p = stats.wilcoxon(differences).pvalue
    effect_size = abs(normal.zstatistic) / math.sqrt(pairs)
    return SignedRanks(float(normal.statistic), float(p), float(effect_size))


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's step-down correction of one family of tests. A NaN stays, and counts as a test."""
    p_values = np.asarray(p_values, float)
    order = np.argsort(p_values)
    corrected = np.empty_like(p_values)
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)


def fewest_pairs(rivals: int) -> int:
    """The fewest pairs with which an exact signed-rank test can pass Holm's correction."""
    return next(pairs for pairs in itertools.count(1) if rivals * 2 / 2**pairs < ALPHA)


def friedman(scores: ArrayLike) -> Friedman:
    """Rank the methods within each block of `scores` `[blocks, methods]`, averaging ties."""
    scores = _rounded(scores)
    mean_ranks = stats.rankdata(scores, axis=1).mean(axis=0)
    blocks, methods = scores.shape
    if blocks < 2 or methods < 3 or not np.ptp(scores, axis=1).any():
        return Friedman(mean_ranks, np.nan, np.nan)
    return Friedman(mean_ranks, *map(float, stats.friedmanchisquare(*scores.T)))


def _rounded(values: ArrayLike) -> np.ndarray:
    """Scores are ratios of counts, and their differences must tie when the counts do."""
    return np.asarray(values, float).round(_DECIMALS)
