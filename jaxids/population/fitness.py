"""Turn a candidate's answers on the validation rows into scalars, on the device."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxids import references
from jaxids.analysis.metrics import SMALLEST_PROBABILITY
from jaxids.errors import InputError, unknown_name
from jaxids.models.family import Column

_LEAST_LOG = math.log(SMALLEST_PROBABILITY)
_EXPLODED_LOSS = 1e12


class Tally(NamedTuple):
    """Sums over examples, so tallies of chunks add up."""

    confusion: Array  # [true class, predicted class]
    loss: Array


def tally(log_probabilities: Array, labels: Array, weights: Array) -> Tally:
    """Count answers `[n, classes]` against `labels` `[n]`. A weight of zero marks padding."""
    classes = log_probabilities.shape[-1]
    targets = jax.nn.one_hot(labels, classes) * weights[:, None]
    predictions = jax.nn.one_hot(log_probabilities.argmax(-1), classes)
    losses = -jnp.sum(targets * log_probabilities, axis=-1)
    # Capped, or one wild outlier would decide a comparison. But weights can explode short of inf.
    losses = jnp.where(losses < _EXPLODED_LOSS, losses.clip(max=-_LEAST_LOG), jnp.nan)
    return Tally(targets.T @ predictions, losses.sum())


def tally_probabilities(probabilities: Array, labels: Array) -> Tally:
    """Count answers that can be exactly zero, such as votes."""
    return tally(jnp.log(probabilities).clip(_LEAST_LOG), labels, jnp.ones(len(labels)))


class Score(NamedTuple):
    """Validation results. A diverged candidate's are NaN, which optimizers rank last."""

    fitness: Column
    loss: Column
    accuracy: Column
    macro_f1: Column
    false_positive_rate: Column


DIVERGED = Score(*[float("nan")] * len(Score._fields))


Measure = Callable[[Score, Array], Array]
"""From a candidate's other scores and its confusion matrix to a number that is better if lower."""


def _four_term(score: Score, confusion: Array) -> Array:
    """Three terms of 0.40, 0.35 and 0.20. A size weight of 0.05 adds the fourth."""
    errors = 0.40 * (1 - score.accuracy) + 0.35 * (1 - score.macro_f1)
    return (errors + 0.20 * score.false_positive_rate) / 0.95


MEASURES: dict[str, Measure] = {
    "accuracy": lambda score, confusion: 1 - score.accuracy,
    "macro-f1": lambda score, confusion: 1 - score.macro_f1,
    "log-loss": lambda score, confusion: score.loss,
    "four-term": _four_term,
}


def measure_named(name: str, classes: int = 2) -> Measure:
    """A built-in measure, or the user's `module:name`."""
    if name in MEASURES:
        return MEASURES[name]
    if ":" not in name:
        raise unknown_name("fitness", name, MEASURES)
    measure = references.find("fitness", name)
    try:
        shape = jax.eval_shape(
            lambda *given: jnp.asarray(measure(*given)), DIVERGED, np.eye(classes)
        ).shape
    except TypeError as error:
        raise InputError(
            f"The fitness {name!r} must take (score, confusion), and use only jax.numpy on them: "
            f"{str(error).splitlines()[0]}"
        ) from error
    if shape:
        raise InputError(f"The fitness {name!r} must give one number, not an array {list(shape)}.")
    return measure


class Fitness(NamedTuple):
    """What a search minimizes: `(1 - size_weight) * measure + size_weight * complexity`."""

    measure: Measure = MEASURES["accuracy"]
    size_weight: float = 0.0
    benign: int | None = None

    def score(self, counted: Tally, complexity: ArrayLike = 0.0) -> Score:
        """Score a candidate whose size, from 0 to 1, is `complexity`."""
        confusion = counted.confusion
        rows, actual = confusion.sum(), confusion.sum(1)
        hits = jnp.sum(confusion * jnp.eye(len(confusion)), 1)  # `jnp.diagonal` lowers to a branch
        involved = actual + confusion.sum(0)
        macro_f1 = jnp.sum(2 * hits / jnp.maximum(involved, 1)) / jnp.sum(involved > 0)
        misses = (actual - hits) / jnp.maximum(actual, 1)
        false_alarms = 0.0 if self.benign is None else misses[self.benign]
        score = Score(jnp.nan, counted.loss / rows, hits.sum() / rows, macro_f1, false_alarms)
        error = self.measure(score, confusion)
        score = score._replace(fitness=error + self.size_weight * (complexity - error))
        return Score(*(jnp.where(jnp.isfinite(counted.loss), part, jnp.nan) for part in score))
