"""The numbers that the page computes for itself."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from jaxids.report.ranking import one_against_rest
from jaxids.report.swarm import convergence, diversity, searched_columns


def scored_rows(rows, decimals):
    random = np.random.default_rng(0)
    is_own = random.random(rows) < 0.3
    scores = 1 / (1 + np.exp(-random.normal(size=rows) - 2 * is_own))
    return is_own, scores.round(decimals).astype(np.float32)


@pytest.mark.parametrize(("rows", "decimals"), [(60, 7), (60, 1), (50_000, 7), (50_000, 1)])
def test_curves_enclose_the_areas_that_scikit_learn_finds(rows, decimals):
    is_own, scores = scored_rows(rows, decimals)
    curve = one_against_rest(is_own, scores)

    area = np.trapezoid(curve.recall, curve.false_positive_rate)
    assert area == pytest.approx(roc_auc_score(is_own, scores), abs=1e-3)
    expected = average_precision_score(is_own, scores)
    assert curve.average_precision == pytest.approx(expected)
    assert np.diff(curve.recall) @ curve.precision[1:] == pytest.approx(expected, abs=5e-3)
    assert curve.recall[[0, -1]].tolist() == curve.false_positive_rate[[0, -1]].tolist() == [0, 1]
    assert len(curve.recall) <= 320


def test_the_best_fitness_so_far_never_rises():
    trials = pd.DataFrame({"generation": [0, 0, 1, 1, 2, 2], "fitness": [5.0, 3, 4, 6, 1, 9]})
    history = convergence(trials)
    assert history["best"].tolist() == [3, 3, 1]
    assert history["median"].tolist() == [4, 5, 5]


def test_searched_columns_are_those_of_the_space_that_vary():
    columns = ("loss", "model", "decay", "rate", "mask", "weight1")
    trials = pd.DataFrame(dict.fromkeys(columns, (1, 2))).assign(fixed=7)
    logarithmic = {"low": 1, "high": 2, "log": True}
    space = {"model": {}, "a_decay": logarithmic, "b_decay": 0.0, "b_rate": logarithmic, "fixed": 7}

    tuned = searched_columns(trials, {"model": ["a", "b"], "space": space})
    assert tuned == {"model": False, "decay": False, "rate": True}
    assert searched_columns(trials, {}) == {"mask": False, "weight1": False}


def test_diversity_is_the_distance_between_pairs_of_candidates():
    trials = pd.DataFrame(
        {
            "generation": [0, 0, 0, 1, 1, 1],
            "units": [10, 30, 110, 50, 50, 50],
            "rate": [1e-4, 1e-3, 1e-2, 1e-3, 1e-3, 1e-3],
            "model": ["a", "b", "b", "a", "a", "a"],
            "mask": ["xx..", "x.x.", "xx..", "x...", "x...", "x..."],
        }
    )
    squares = [
        (
            ((one.units - other.units) / 100) ** 2,
            (np.log10(one.rate / other.rate) / 2) ** 2,
            one.model != other.model,
            np.mean(np.array(list(one.mask)) != np.array(list(other.mask))),
        )
        for one, other in itertools.product(trials[:3].itertuples(), repeat=2)
    ]
    searched = {"units": False, "rate": True, "model": False, "mask": False}
    assert diversity(trials, searched).tolist() == pytest.approx([np.mean(squares) ** 0.5, 0])
