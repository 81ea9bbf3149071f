import json

import jax
import numpy as np
import pytest
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from jaxids.detector.forest import Forest
from jaxids.detector.storage import load_detector
from jaxids.detector.svm import SupportVectors
from jaxids.errors import InputError
from jaxids.models.knn import vote_shares
from jaxids.population.fitness import MEASURES, Fitness, tally_probabilities
from jaxids.stages.mask_scores import KnnScorer, Sample
from tests.population.support import part

TRAIN, HELD = part(700, 1), part(600, 2)


@pytest.mark.parametrize(("points", "neighbours"), [(700, 5), (700, 1), (37, 5), (5, 5)])
def test_device_knn_votes_as_scikit_learn_does(points, neighbours):
    rows, labels = TRAIN.rows[:points] + 100, TRAIN.labels[:points]
    knn = KNeighborsClassifier(neighbours, algorithm="brute").fit(rows, labels)
    shares = jax.jit(vote_shares, static_argnums=(3, 4))(
        rows, labels, HELD.rows + 100, neighbours, 3
    )
    np.testing.assert_allclose(
        shares[:, knn.classes_], knn.predict_proba(HELD.rows + 100), atol=1e-6
    )


def test_a_generation_of_masks_is_scored_as_scikit_learn_would():
    masks = np.random.default_rng(0).random((5, 21)) < 0.4
    sample = Sample(TRAIN.rows, TRAIN.labels, HELD.rows, HELD.labels)
    scores = KnnScorer([sample], Fitness(size_weight=0.01), 5, 3, capacity=8)(masks)
    for mask, fitness in zip(masks, scores.fitness, strict=True):
        knn = KNeighborsClassifier(5).fit(TRAIN.rows[:, mask], TRAIN.labels)
        error = 1 - knn.score(HELD.rows[:, mask], HELD.labels)
        assert fitness == pytest.approx(0.99 * error + 0.01 * mask.mean(), abs=1e-6)


def test_fitness_on_the_device_equals_scikit_learn():
    labels = HELD.labels
    answers = np.random.default_rng(0).dirichlet(np.ones(4), len(labels)).astype(np.float32)
    predicted = answers.argmax(axis=1)
    score = Fitness(MEASURES["four-term"], 0.05, benign=1).score(
        tally_probabilities(answers, labels), 0.3
    )
    accuracy = metrics.accuracy_score(labels, predicted)
    f1 = metrics.f1_score(labels, predicted, average="macro")
    false_alarms = np.mean(predicted[labels == 1] != 1)
    fitness = 0.40 * (1 - accuracy) + 0.35 * (1 - f1) + 0.20 * false_alarms + 0.05 * 0.3
    loss = metrics.log_loss(labels, answers, labels=range(4))
    np.testing.assert_allclose(score, [fitness, loss, accuracy, f1, false_alarms], rtol=1e-5)


def test_the_stored_forest_answers_as_scikit_learn_does():
    forest = RandomForestClassifier(7, random_state=3).fit(TRAIN.rows, TRAIN.labels, TRAIN.weights)
    answers = Forest.fit(TRAIN, classes=4, trees=7, seed=3).probabilities(HELD)
    np.testing.assert_allclose(answers[:, :3], forest.predict_proba(HELD.rows), atol=1e-6)
    assert not answers[:, 3].any()


@pytest.mark.parametrize("classes", [2, 3])
def test_the_stored_svm_is_as_accurate_as_scikit_learn_and_calibrated(classes):
    train, held = (one._replace(labels=one.labels % classes) for one in (TRAIN, HELD))
    answers = SupportVectors.fit(train, classes + 1, seed=0).probabilities(held)
    accuracy = np.mean(answers.argmax(axis=1) == held.labels)
    assert accuracy > SVC().fit(train.rows, train.labels).score(held.rows, held.labels) - 0.03
    assert answers.max(axis=1).mean() == pytest.approx(accuracy, abs=0.05)
    assert not answers[:, classes].any()


@pytest.mark.parametrize(
    ("description", "message"),
    [
        (None, "holds no detector"),
        ({"format_version": 99}, "Upgrade jaxids"),
        ({"format_version": 1, "arrays": "arrays-0.npz"}, "missing or damaged"),
    ],
)
def test_a_detector_that_cannot_be_read_is_refused(description, message, tmp_path):
    if description:
        (tmp_path / "detector.json").write_text(json.dumps(description))
    with pytest.raises(InputError, match=message):
        load_detector(tmp_path)
