"""Temperature scaling (Guo and others, 2017): one number that makes probabilities honest."""

import numpy as np

from jaxids.analysis.metrics import log_loss

_LOG_RANGE = (np.log(1 / 4), np.log(16))
# With this many mistakes to learn from, the temperature moves half way to its best fit.
_TELLING_MISTAKES = 10


def tempered(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    """softmax(log(probabilities) / temperature), for float32 `[rows, classes]`."""
    if temperature == 1:
        return probabilities
    powers = probabilities.astype(np.float64) ** (1 / temperature)
    totals = np.asarray(sum(powers.T))  # column by column, so that rounding ignores the layout
    return (powers / totals[:, None]).astype(np.float32)


def fit_temperature(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """The temperature of least log loss, drawn towards 1 where few rows are mistaken.

    Only mistakes speak against more confidence, so without them the best fit is certainty.
    """
    from scipy.optimize import minimize_scalar  # prediction does not need it

    best = minimize_scalar(
        lambda log: log_loss(labels, tempered(probabilities, np.exp(log))),
        bounds=_LOG_RANGE,
        options={"xatol": 1e-2},
    )
    mistakes = np.count_nonzero(probabilities.argmax(axis=1) != labels)
    return float(np.exp(best.x * mistakes / (mistakes + _TELLING_MISTAKES)))
