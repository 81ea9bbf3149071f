"""The metrics of a classifier's answers.

Those that depend only on the predicted classes come from one confusion matrix, so a million rows
are counted once and not once a metric. The tests hold each to scikit-learn's. A ratio 0/0 is 0.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

# The least probability that the log loss credits, so that one sure mistake costs 16 and not inf.
SMALLEST_PROBABILITY = float(np.finfo(np.float32).eps)


def classification_metrics(
    labels: ArrayLike,
    probabilities: ArrayLike,
    classes: Sequence[str],
    benign: int | None,
    unseen_classes: Sequence[str] = (),
    predictions: ArrayLike | None = None,
) -> dict[str, Any]:
    """Score probabilities [n, C] against integer labels [n]. The result is plain JSON.

    Labels from C upwards are the `unseen_classes`, which training never saw: each such row is an
    error. `benign` is the label of normal traffic, if there is one. Macro means run over the
    classes that occur among the labels or the predictions. A metric that the rows cannot define,
    such as the false positive rate without benign rows, is None. `predictions` [n] are the most
    probable classes, unless they are given.
    """
    labels, probabilities = np.asarray(labels), np.asarray(probabilities)
    names = [str(name) for name in (*classes, *unseen_classes)]
    _check(labels, probabilities, len(classes), len(names))
    labels = labels.astype(np.intp)

    predicted = probabilities.argmax(axis=1) if predictions is None else np.asarray(predictions)
    cells = labels * len(names) + predicted
    confusion = np.bincount(cells, minlength=len(names) ** 2).reshape(len(names), len(names))
    support = confusion.sum(axis=1)
    present = support + confusion.sum(axis=0) > 0
    by_class = _class_scores(confusion)
    macro = {name: float(scores[present].mean()) for name, scores in by_class.items()}
    averaged = ("precision", "recall", "f1", "jaccard")
    aucs = [_one_vs_rest_auc(labels, probabilities, label) for label in range(len(names))]
    defined_aucs = [auc for auc in aucs if auc is not None]

    return {
        "rows": len(labels),
        **_agreement(confusion),
        **{f"macro_{name}": macro[name] for name in averaged},
        **{f"weighted_{name}": float(by_class[name] @ support / len(labels)) for name in averaged},
        "log_loss": log_loss(labels, probabilities),
        "auc": float(np.mean(defined_aucs)) if defined_aucs else None,
        **_alarm_rates(confusion, benign),
        "macro_false_positive_rate": macro["false_positive_rate"],
        "g_mean": float(np.sqrt(macro["precision"] * macro["recall"])),
        "g_measure": macro["g_measure"],
        "one_vs_rest_mean_accuracy": macro["one_vs_rest_accuracy"],
        "per_class": {
            name: {
                "support": int(support[label]),
                **{score: float(values[label]) for score, values in by_class.items()},
                "auc": aucs[label],
            }
            for label, name in enumerate(names)
        },
        "confusion": {"classes": names, "counts": confusion.tolist()},
    }


def _check(labels: np.ndarray, probabilities: np.ndarray, known: int, named: int) -> None:
    if labels.ndim != 1 or len(labels) == 0 or probabilities.shape != (len(labels), known):
        raise ValueError(
            f"Expected labels [n] and probabilities [n, {known}] with n > 0,"
            f" not {labels.shape} and {probabilities.shape}."
        )
    if labels.min() < 0 or labels.max() >= named:
        raise ValueError(f"Labels must lie from 0 to {named - 1}, one for each named class.")
    if not np.isfinite(probabilities).all():
        raise ValueError("The probabilities are not all finite.")


def _ratio(numerator: ArrayLike, denominator: ArrayLike) -> np.ndarray:
    return np.divide(numerator, np.where(np.asarray(denominator) == 0, np.inf, denominator))


def _class_scores(confusion: np.ndarray) -> dict[str, np.ndarray]:
    """Each class against the rest, as arrays [K], from counts [true K, predicted K]."""
    rows, hits = confusion.sum(), confusion.diagonal()
    actual, predicted = confusion.sum(axis=1), confusion.sum(axis=0)
    precision, recall = _ratio(hits, predicted), _ratio(hits, actual)
    return {
        "precision": precision,
        "recall": recall,
        "f1": _ratio(2 * hits, actual + predicted),
        "jaccard": _ratio(hits, actual + predicted - hits),
        "false_positive_rate": _ratio(predicted - hits, rows - actual),
        "g_measure": np.sqrt(precision * recall),
        "one_vs_rest_accuracy": 1 - (actual + predicted - 2 * hits) / rows,
    }


def _agreement(confusion: np.ndarray) -> dict[str, float]:
    """Accuracy, plain and corrected for chance."""
    rows = confusion.sum()
    accuracy = confusion.trace() / rows
    actual, predicted = confusion.sum(axis=1) / rows, confusion.sum(axis=0) / rows
    chance = actual @ predicted
    spread = np.sqrt((1 - actual @ actual) * (1 - predicted @ predicted))
    return {
        "accuracy": float(accuracy),
        "hamming_loss": float(1 - accuracy),
        "kappa": float(_ratio(accuracy - chance, 1 - chance)),
        "mcc": float(_ratio(accuracy - chance, spread)),
    }


def _alarm_rates(confusion: np.ndarray, benign: int | None) -> dict[str, float | None]:
    """The shares of benign rows and of attack rows that raise an alarm, for whichever attack."""
    if benign is None:
        return {"false_positive_rate": None, "detection_rate": None}
    rows = confusion.sum(axis=1)
    alarms = rows - confusion[:, benign]
    is_benign = np.arange(len(rows)) == benign
    return {
        name: float(alarms[group].sum() / rows[group].sum()) if rows[group].any() else None
        for name, group in (("false_positive_rate", is_benign), ("detection_rate", ~is_benign))
    }


def log_loss(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """The mean of -ln(the true class's probability), for labels [n] and probabilities [n, C]."""
    seen = np.flatnonzero(labels < probabilities.shape[1])
    credited = np.zeros(len(labels))
    credited[seen] = probabilities[seen, labels[seen]]
    return float(np.log(1 / credited.clip(SMALLEST_PROBABILITY, 1)).mean())


def _one_vs_rest_auc(labels: np.ndarray, probabilities: np.ndarray, label: int) -> float | None:
    """The chance that a row of this class outscores another row, with ties counting half."""
    positive = labels == label
    if positive.all() or not positive.any():
        return None
    if label >= probabilities.shape[1]:
        return 0.5  # an unseen class scores zero on every row, so all pairs tie
    # Sorting values alone is much faster than the argsort behind a ROC curve.
    scores = np.ascontiguousarray(probabilities[:, label])
    own, others = np.sort(scores[positive]), np.sort(scores[~positive])
    beaten, beaten_or_tied = others.searchsorted(own, "left"), others.searchsorted(own, "right")
    return float((beaten.sum() + beaten_or_tied.sum()) / (2 * len(own) * len(others)))
