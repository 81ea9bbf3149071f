"""Boosted trees: the score that a network has to beat on a table."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.ensemble import HistGradientBoostingClassifier

# Up to this many training rows, scikit-learn keeps them all and does not stop early.
EARLY_STOPPING_ROWS = 10_000
HELD_OUT_EVERY = 10


def boosted_tree_probabilities(
    train_rows: ArrayLike,
    train_labels: ArrayLike,
    train_weights: ArrayLike | None,
    rows: ArrayLike,
    n_classes: int,
    seed: int,
) -> np.ndarray:
    """Fit boosted trees, and give their float32 probabilities [n, n_classes] for rows [n, F].

    Training takes rows [m, F], integer labels [m] and optional weights [m]. A class that is absent
    from training has probability zero.
    """
    train_rows, train_labels = np.asarray(train_rows), np.asarray(train_labels)
    weights = np.ones(len(train_labels)) if train_weights is None else np.asarray(train_weights)
    rows = np.asarray(rows)
    probabilities = np.zeros((len(rows), n_classes), np.float32)
    seen = np.unique(train_labels)
    if len(seen) == 1 or len(rows) == 0:
        probabilities[:, seen] = 1
        return probabilities

    held_out = _held_out(train_labels, seed)
    # scikit-learn cannot bin a column that is missing throughout; a constant says as little.
    train_rows = np.where(np.isnan(train_rows[~held_out]).all(axis=0), 0, train_rows)
    # Without the penalty, the leaves of a rare class take huge values and training diverges.
    trees = HistGradientBoostingClassifier(
        l2_regularization=1, early_stopping=bool(held_out.any()), random_state=seed
    )
    validation = {
        "X_val": train_rows[held_out],
        "y_val": train_labels[held_out],
        "sample_weight_val": weights[held_out],
    }
    trees.fit(
        train_rows[~held_out],
        train_labels[~held_out],
        # Weights that are all equal only slow the binning down.
        sample_weight=weights[~held_out] if np.ptp(weights) else None,
        **(validation if held_out.any() else {}),
    )
    probabilities[:, trees.classes_] = trees.predict_proba(rows)
    return probabilities


def _held_out(labels: np.ndarray, seed: int) -> np.ndarray:
    """Mark a tenth of each class [m] for early stopping, rounded down.

    scikit-learn's own split refuses a class of one row.
    """
    held_out = np.zeros(len(labels), bool)
    if len(labels) > EARLY_STOPPING_ROWS:
        generator = np.random.default_rng(seed)
        for label in np.unique(labels):
            members = generator.permutation(np.flatnonzero(labels == label))
            held_out[members[: len(members) // HELD_OUT_EVERY]] = True
    return held_out
