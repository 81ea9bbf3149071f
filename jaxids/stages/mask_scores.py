"""Score a generation of feature masks, by KNN or by training networks on the masked inputs."""

import functools
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxids.models.candidates import take
from jaxids.models.family import Values
from jaxids.models.knn import vote_shares
from jaxids.population.data import round_up
from jaxids.population.fitness import Fitness, Score, tally_probabilities
from jaxids.population.scoring import PopulationScorer

# Selected columns are packed into a width from a ladder this fine, so few widths are compiled.
_WIDTH_RUNGS = 2
_NARROWEST = 16


class MaskScorer(Protocol):
    def __call__(self, masks: np.ndarray) -> Score:
        """Score boolean masks `[masks, features]`, none of them empty. Columns on the host."""


class Sample(NamedTuple):
    """The rows that KNN remembers, and the separate rows that it is asked about."""

    points: np.ndarray
    labels: np.ndarray
    queries: np.ndarray
    answers: np.ndarray


class KnnScorer:
    def __init__(
        self,
        folds: Sequence[Sample],
        fitness: Fitness,
        neighbours: int,
        classes: int,
        capacity: int,
    ) -> None:
        """`capacity` is the most masks in one call."""
        self._folds = jax.device_put(list(folds))
        self._static = (fitness, neighbours, classes)
        self._capacity = capacity

    def __call__(self, masks: np.ndarray) -> Score:
        count, features = masks.shape
        widest = max(masks.sum(axis=1).max(), _NARROWEST)
        width = min(features, int(round_up(widest, _WIDTH_RUNGS)))
        padded = np.pad(masks, ((0, self._capacity - count), (0, 0)))
        scores = _score_by_knn(*self._static, width, self._folds, padded, count)
        return Score(*jax.device_get(scores)[:count].T)


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _score_by_knn(
    fitness: Fitness,
    neighbours: int,
    classes: int,
    width: int,
    folds: list[Sample],
    masks: Array,
    count: Array,
) -> Array:
    """`[masks, scores]`, of which only the first `count` rows are worked out."""

    def score(mask: Array, sample: Sample) -> Array:
        columns = jnp.argsort(~mask)[:width]
        points, queries = (rows[:, columns] * mask[columns] for rows in sample[::2])
        shares = vote_shares(points, jnp.asarray(sample.labels), queries, neighbours, classes)
        counted = tally_probabilities(shares, jnp.asarray(sample.answers))
        return jnp.stack(fitness.score(counted, mask.mean()))

    def record(index: Array, scores: Array) -> Array:
        return scores.at[index].set(sum(score(masks[index], one) for one in folds) / len(folds))

    return lax.fori_loop(0, count, record, jnp.zeros((len(masks), len(Score._fields))))


class NetworkScorer(NamedTuple):
    """Trains the one network in `values` once for each mask, all together."""

    scorer: PopulationScorer
    values: Values

    def __call__(self, masks: np.ndarray) -> Score:
        return self.scorer.score_population(attach_masks(self.values, masks)).score


def attach_masks(values: Values, masks: np.ndarray) -> Values:
    """Repeat the one configuration in `values` for each of `masks`."""
    return {**take(values, [0] * len(masks)), "feature_mask": masks}
