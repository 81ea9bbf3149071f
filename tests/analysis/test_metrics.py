import json

import numpy as np
import pytest
from sklearn import metrics as sk

from jaxids.analysis.metrics import SMALLEST_PROBABILITY, classification_metrics

CLASSES = ["dos", "normal", "probe", "r2l"]


def answers(true_labels, predicted_labels=range(4), rows=600):
    """Labels, and imperfect probabilities with many ties, over the given classes."""
    generator = np.random.default_rng(0)
    labels = generator.choice(true_labels, rows)
    votes = generator.integers(1, 5, (rows, 4)) + 2 * (labels[:, None] == np.arange(4))
    votes *= np.isin(np.arange(4), predicted_labels)
    return labels, (votes / votes.sum(axis=1, keepdims=True)).astype(np.float32)


@pytest.mark.parametrize(
    ("true_labels", "predicted_labels"),
    [
        pytest.param([0, 0, 1, 1, 1, 2, 3], range(4), id="every class"),
        pytest.param([0, 1, 1], range(4), id="predicted but never true"),
        pytest.param([0, 1, 2, 3], [0, 1], id="true but never predicted"),
        pytest.param([0, 1, 3], [0, 1, 3], id="absent from both"),
        pytest.param([0, 1, 2, 3, 5], range(4), id="unseen in training"),
    ],
)
def test_equal_to_scikit_learn(true_labels, predicted_labels):
    labels, probabilities = answers(true_labels, predicted_labels)
    found = classification_metrics(labels, probabilities, CLASSES, 1, ["u2r", "worm"])
    predicted, padded = probabilities.argmax(axis=1), np.pad(probabilities, ((0, 0), (0, 2)))

    expected = {
        "accuracy": sk.accuracy_score(labels, predicted),
        "hamming_loss": sk.hamming_loss(labels, predicted),
        "kappa": sk.cohen_kappa_score(labels, predicted),
        "mcc": sk.matthews_corrcoef(labels, predicted),
        "log_loss": sk.log_loss(labels, padded, labels=range(6)),
        "auc": np.mean([sk.roc_auc_score(labels == c, padded[:, c]) for c in set(true_labels)]),
        "detection_rate": sk.recall_score(labels != 1, predicted != 1),
        "false_positive_rate": 1 - sk.recall_score(labels == 1, predicted == 1),
    }
    for name in ("precision", "recall", "f1", "jaccard"):
        score = getattr(sk, f"{name}_score")
        for average in ("macro", "weighted"):
            value = score(labels, predicted, average=average, zero_division=0)
            expected[f"{average}_{name}"] = value
        by_class = score(labels, predicted, labels=range(6), average=None, zero_division=0)
        assert [row[name] for row in found["per_class"].values()] == pytest.approx(by_class)

    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-5)
    assert found["confusion"] == {
        "classes": [*CLASSES, "u2r", "worm"],
        "counts": sk.confusion_matrix(labels, predicted, labels=range(6)).tolist(),
    }
    assert json.loads(json.dumps(found, allow_nan=False)) == found


def test_the_metrics_that_scikit_learn_lacks():
    labels, predicted = [0, 0, 0, 0, 1, 1, 2, 2], [0, 0, 0, 1, 1, 1, 1, 2]
    found = classification_metrics(labels, np.eye(3)[predicted], CLASSES[:3], benign=0)
    # Precisions are 1, 1/2 and 1; recalls are 3/4, 1 and 1/2.
    assert found["g_mean"] == pytest.approx((5 / 6 * 3 / 4) ** 0.5)
    assert found["g_measure"] == pytest.approx((0.75**0.5 + 2 * 0.5**0.5) / 3)
    assert found["macro_false_positive_rate"] == pytest.approx((0 + 2 / 6 + 0) / 3)
    assert found["one_vs_rest_mean_accuracy"] == pytest.approx((7 + 6 + 7) / 24)
    assert (found["accuracy"], found["false_positive_rate"]) == (0.75, 0.25)


def test_an_unseen_class_is_an_error_even_when_it_raises_an_alarm():
    found = classification_metrics([2, 2], [[1.0, 0.0], [1.0, 0.0]], CLASSES[:2], 1, ["worm"])
    assert (found["accuracy"], found["detection_rate"]) == (0, 1)
    assert found["log_loss"] == pytest.approx(-np.log(SMALLEST_PROBABILITY))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("benign", [None, 1])
def test_what_one_class_cannot_define_is_none_and_not_nan(benign):
    found = classification_metrics([0, 0], [[1.0, 0.0], [1.0, 0.0]], CLASSES[:2], benign)
    assert (found["auc"], found["false_positive_rate"]) == (None, None)
    assert (found["accuracy"], found["macro_f1"], found["kappa"], found["mcc"]) == (1, 1, 0, 0)
    assert json.loads(json.dumps(found, allow_nan=False)) == found


@pytest.mark.parametrize(
    ("labels", "probabilities", "message"),
    [
        ([], np.zeros((0, 2)), "n > 0"),
        ([0], [[0.2, 0.3, 0.5]], r"\[n, 2\]"),
        ([2], [[0.5, 0.5]], "from 0 to 1"),
        ([-1], [[0.5, 0.5]], "from 0 to 1"),
        ([0], [[np.nan, 0.5]], "not all finite"),
    ],
)
def test_refuses_answers_that_do_not_fit(labels, probabilities, message):
    with pytest.raises(ValueError, match=message):
        classification_metrics(labels, probabilities, CLASSES[:2], None)
