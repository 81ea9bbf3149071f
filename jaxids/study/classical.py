"""The baselines that are not networks. Each reads an example's own row, without its window."""

import numpy as np
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from jaxids.analysis.baseline import boosted_tree_probabilities
from jaxids.data.parts import Part, subsample
from jaxids.detector.forest import Forest
from jaxids.detector.member import own_rows
from jaxids.detector.svm import SupportVectors
from jaxids.recipes.schema import Recipe

_NEIGHBOURS = 5


def classical_probabilities(
    kind: str, train: Part, test: Part, classes: int, recipe: Recipe
) -> np.ndarray:
    """Fit on `train`, and answer for `test`: `[examples, classes]`."""
    seed, sizes, rows = recipe.seed, recipe.ensemble, own_rows(train)
    if kind == "boosted-trees":
        return boosted_tree_probabilities(
            rows, train.labels, train.weights, own_rows(test), classes, seed
        )
    if kind == "forest":
        return Forest.fit(train, classes, sizes.trees, seed).probabilities(test)
    if kind == "svm":
        fewer = subsample(train, sizes.svm_rows, seed)
        return SupportVectors.fit(fewer, classes, seed).probabilities(test)
    if kind == "tree":
        model = DecisionTreeClassifier(random_state=seed).fit(rows, train.labels, train.weights)
    else:
        model = KNeighborsClassifier(min(_NEIGHBOURS, len(rows))).fit(rows, train.labels)
    probabilities = np.zeros((len(test.labels), classes), np.float32)
    probabilities[:, model.classes_] = model.predict_proba(own_rows(test))
    return probabilities
