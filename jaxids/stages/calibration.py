"""Fit a detector's temperature and alarm threshold, on the validation rows."""

from dataclasses import replace

import numpy as np

from jaxids.data.dataset import Dataset
from jaxids.detector.alarms import check_rate
from jaxids.detector.detector import Detector
from jaxids.detector.temperature import fit_temperature, tempered
from jaxids.errors import InputError
from jaxids.recipes.schema import Recipe


def check_max_fpr(dataset: Dataset, rate: float | None) -> None:
    """Refuse, before anything is trained, a rate that the validation rows cannot resolve."""
    if rate is None:
        return
    benign_rows = int(np.count_nonzero(dataset.validation.labels == dataset.benign))
    try:
        check_rate(rate, None if dataset.benign is None else benign_rows)
    except InputError as error:
        raise InputError(f"{dataset.name}: {error}") from None


def calibrated(
    detector: Detector, recipe: Recipe, labels: np.ndarray, vote: np.ndarray
) -> Detector:
    """Finish a detector, given its plain `vote` `[rows, classes]` on the validation rows."""
    if recipe.calibrate:
        detector = replace(detector, temperature=fit_temperature(labels, vote))
    detector = detector.with_benign_scores(labels, tempered(vote, detector.temperature))
    return detector if recipe.max_fpr is None else detector.with_max_fpr(recipe.max_fpr)
