"""Find the values at which a column tells classes apart, as a forest sees them."""

from collections import Counter

import numpy as np

MOST_THRESHOLDS = 2048
_ROWS = 20_000
_TREES = 32


def find_thresholds(examples: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """The splits of a small forest on `examples` `[n, columns]`, the most informative first.

    Returns float32 `[4, MOST_THRESHOLDS]`: each split's column, the value just below it, the
    reciprocal of the gap to the value just above, and the share of rows above. Unused ones are 0.
    """
    from sklearn.ensemble import RandomForestClassifier  # prediction does not need it

    # Rare classes need thresholds too, so they are favoured in the sample and in the fit.
    rarity = np.bincount(labels)[labels] ** -0.5
    chosen = np.argsort(np.random.default_rng(seed).exponential(size=len(labels)) / rarity)[:_ROWS]
    examples, labels = examples[chosen], labels[chosen]
    forest = RandomForestClassifier(
        _TREES, criterion="entropy", min_samples_leaf=2, random_state=seed, n_jobs=-1
    ).fit(examples, labels, np.bincount(labels)[labels] ** -0.5)

    distinct = [np.unique(column) for column in examples.T]
    gains: Counter[tuple[int, int]] = Counter()
    for tree in (estimator.tree_ for estimator in forest.estimators_):
        entropy = tree.impurity * tree.weighted_n_node_samples
        gained = entropy - entropy[tree.children_left] - entropy[tree.children_right]
        for column, threshold, gain in zip(tree.feature, tree.threshold, gained, strict=True):
            if column >= 0 and len(distinct[column]) > 2:  # a flag is a step already
                gains[column, distinct[column].searchsorted(threshold, "right")] += gain

    table = np.zeros((4, MOST_THRESHOLDS), np.float32)
    for place, ((column, rank), _) in enumerate(gains.most_common(MOST_THRESHOLDS)):
        below, above = distinct[column][rank - 1 : rank + 1]
        table[:, place] = column, below, 1 / (above - below), np.mean(examples[:, column] > below)
    return table
