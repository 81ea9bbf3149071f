"""Score a generation of feature masks by KNN, in jaxids and in scikit-learn.

python -m experiments.masks
"""

import functools
import statistics
import timeit

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from jaxids.population.fitness import Fitness
from jaxids.stages.mask_scores import KnnScorer, Sample

MASKS, CLASSES, NEIGHBOURS, REPEATS = 30, 5, 5, 3
# Remembered rows, queries, features, and the share of them that a mask keeps.
CASES = ((10_000, 2_000, 64, 1.0), (10_000, 2_000, 64, 0.5), (3_000, 700, 122, 0.5))


def scikit_learn(sample: Sample, masks: np.ndarray) -> list[float]:
    knn = KNeighborsClassifier(NEIGHBOURS, algorithm="brute")
    return [
        knn.fit(sample.points[:, mask], sample.labels).score(
            sample.queries[:, mask], sample.answers
        )
        for mask in masks
    ]


def main() -> None:
    print("| rows x queries x features | kept | jaxids, ms a mask | scikit-learn | ratio |")
    print("|---|--:|--:|--:|--:|")
    random = np.random.default_rng(0)
    for points, queries, features, kept in CASES:
        labels = random.integers(CLASSES, size=points + queries, dtype=np.int32)
        rows = 0.1 * random.random((CLASSES, features))[labels] + random.random(
            (len(labels), features)
        )
        rows = rows.astype(np.float32)
        sample = Sample(rows[:points], labels[:points], rows[points:], labels[points:])
        masks = random.random((MASKS, features)) < kept
        scorer = KnnScorer([sample], Fitness(), NEIGHBOURS, CLASSES, MASKS)
        sides = (functools.partial(scorer, masks), functools.partial(scikit_learn, sample, masks))
        np.testing.assert_allclose(sides[0]().accuracy, sides[1](), atol=5e-3)
        ours, theirs = (
            statistics.median(timeit.repeat(side, number=1, repeat=REPEATS)) * 1e3 / MASKS
            for side in sides
        )
        size = f"{points:,} x {queries:,} x {features}"
        print(f"| {size} | {kept:.0%} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.1f} |")


if __name__ == "__main__":
    main()
