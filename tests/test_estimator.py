import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import jaxids
from jaxids import SwarmSearchClassifier, estimator

ONE_SHAPE = {
    "tune.model": "mlp",
    "tune.optimizer": "random",
    "tune.space.layers": 2,
    "tune.space.dense1": 16,
    "tune.space.dense2": 16,
    "tune.space.batch_size": 16,
    "tune.space.learning_rate": [0.02, 0.04],
    "tune.rows": 1.0,
    "tune.epochs": 5,
    "final.enabled": False,
    "data.encoding": "zscore",
}


def small(**overrides):
    settings = ONE_SHAPE | {key.replace("__", "."): value for key, value in overrides.items()}
    return SwarmSearchClassifier("fw-cnn", population=2, generations=1, settings=settings)


@pytest.fixture(scope="module")
def flows():
    """`proto` gives the class away, as a column of toy data often does."""
    random = np.random.default_rng(0)
    codes = np.arange(150) % 3
    table = pd.DataFrame(
        {
            "proto": np.array(["tcp", "udp", None])[codes],
            "rate": np.where(random.random(150) < 0.1, np.nan, random.normal(size=150)),
            "src_ip": [f"10.0.0.{code}" for code in codes],
        }
    )
    return table, np.array(["a", "A", "-"])[codes]


@pytest.fixture(scope="module")
def fitted(flows):
    with pytest.warns(UserWarning, match=r"Not used as features: src_ip \("):
        return small().fit(*flows)


def test_a_frame_with_text_gaps_and_labels_that_a_file_would_merge(fitted, flows):
    table, labels = flows
    assert fitted.classes_.tolist() == ["-", "A", "a"]
    assert fitted.detector_.features == ("proto", "rate")
    assert fitted.predict(table).tolist() == labels.tolist()
    assert fitted.classes_[fitted.predict_proba(table).argmax(axis=1)].tolist() == labels.tolist()
    with pytest.raises(ValueError, match="feature names should match"):
        fitted.predict(table.drop(columns="rate"))


def test_the_search_is_described_as_scikit_learn_does(fitted):
    results = pd.DataFrame(fitted.cv_results_)
    assert len(results) == 2
    assert results["params"][0].keys() == fitted.best_params_.keys()
    assert isinstance(results["params"][0]["dense1"], int)
    assert results["param_learning_rate"].between(0.02, 0.04).all()
    assert results["rank_test_score"][results["mean_test_score"].idxmax()] == 1


def test_unfinished_candidates_rank_last_and_unused_values_are_left_out():
    trials = pd.DataFrame(
        {
            "stage": ["select", "tune", "tune", "tune", "tune"],
            "status": ["ok", "diverged", "stopped", "ok", "ok"],
            "fitness": [0.0, np.nan, 0.1, 0.3, 0.3],
            "model": [None, "mlp", "lstm", "mlp", "lstm"],
            "units": [np.nan, np.nan, 8, np.nan, 16],
        }
    )
    results = estimator._as_cv_results(trials)
    assert results["rank_test_score"].tolist() == [4, 3, 1, 1]
    assert results["params"][:2] == [{"model": "mlp"}, {"model": "lstm", "units": 8}]


def test_pickles_keep_the_fit_and_clones_do_not(fitted, flows):
    revived = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(revived.predict_proba(flows[0]), fitted.predict_proba(flows[0]))
    with pytest.raises(NotFittedError):
        clone(fitted).predict(flows[0])


def test_toy_data_in_a_pipeline_with_no_row_kept_for_a_test(monkeypatch):
    parts = []

    def watched(*arguments, **options):
        result = jaxids.search(*arguments, **options)
        parts.append(pd.read_parquet(result.folder / "split.parquet")["part"])
        return result

    monkeypatch.setattr(estimator, "search", watched)
    corners = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (60, 1))
    exclusive_or = corners[:, 0] != corners[:, 1]
    pipeline = make_pipeline(StandardScaler(), small())
    assert cross_val_score(pipeline, corners, exclusive_or, cv=2).tolist() == [1, 1]
    assert parts[0][:120].value_counts().to_dict() == {
        "train": 96,
        "validation": 24,
        "test": 0,
        "unused": 0,
    }


def test_the_benign_class_is_named_by_its_own_label(flows):
    table, labels = flows
    numbers = pd.Series(labels).map({"a": 5, "A": 10, "-": 7})
    guarded = small(data__benign=10, data__drop="src_ip").fit(table, numbers)
    assert guarded.detector_.classes[guarded.detector_.benign] == "c2"
    assert guarded.predict(table).dtype == numbers.dtype
    assert guarded.classes_[guarded.predict_proba(table).argmax(axis=1)].tolist() == list(numbers)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_complex_data,
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_classifiers_regression_target,
        estimator_checks.check_estimators_empty_data_messages,
        estimator_checks.check_estimators_unfitted,
        estimator_checks.check_fit2d_1sample,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_set_params,
        estimator_checks.check_supervised_y_no_nan,
        estimator_checks.check_estimators_overwrite_params,
    ],
)
def test_the_quick_checks_of_scikit_learn(check):
    check("SwarmSearchClassifier", small())


@pytest.mark.slow
@estimator_checks.parametrize_with_checks([small()])
def test_every_check_of_scikit_learn(estimator, check):
    check(estimator)
