import numpy as np
import pytest

from jaxids.analysis.baseline import EARLY_STOPPING_ROWS, boosted_tree_probabilities


def quadrants(count, seed):
    """Rows whose class, 0 or 3, no linear model can tell."""
    rows = np.random.default_rng(seed).normal(size=(count, 2))
    return rows, 3 * (rows.prod(axis=1) > 0)


@pytest.mark.parametrize("count", [1000, EARLY_STOPPING_ROWS + 1])
def test_learns_beside_a_class_of_one_row_and_an_absent_class(count):
    train_rows, train_labels = quadrants(count, seed=0)
    train_labels[0] = 1
    rows, labels = quadrants(500, seed=1)

    probabilities = boosted_tree_probabilities(train_rows, train_labels, None, rows, 4, seed=0)

    assert np.mean(probabilities.argmax(axis=1) == labels) > 0.95
    assert probabilities[:, 1].any() and not probabilities[:, 2].any()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-5)


def test_weights_count_as_repeats():
    rows, labels = np.zeros((100, 1)), np.arange(100) % 2
    probabilities = boosted_tree_probabilities(rows, labels, 1 + 2 * labels, rows[:1], 2, seed=0)
    np.testing.assert_allclose(probabilities, [[0.25, 0.75]], atol=1e-3)


def test_missing_values_inform_and_an_empty_column_does_no_harm():
    labels = np.arange(100) % 2
    rows = np.stack([np.where(labels, np.nan, 1), np.full(100, np.nan)], axis=1)
    probabilities = boosted_tree_probabilities(rows, labels, None, rows, 2, seed=0)
    assert (probabilities.argmax(axis=1) == labels).all()


def test_one_training_class_is_always_the_answer():
    probabilities = boosted_tree_probabilities([[0], [1]], [1, 1], None, [[5]], 3, seed=0)
    assert probabilities.tolist() == [[0, 1, 0]]
