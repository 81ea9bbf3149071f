"""KNN on some of the features that a network learned."""

from dataclasses import dataclass
from typing import Any, Self

import jax
import numpy as np

from jaxids.data.parts import Part
from jaxids.detector.member import Member, in_chunks
from jaxids.detector.network import TrainedNetwork
from jaxids.models.knn import vote_shares

_vote_shares = jax.jit(vote_shares, static_argnums=(3, 4))


@dataclass(frozen=True)
class Neighbours(Member):
    kind = "knn"

    network: TrainedNetwork
    mask: np.ndarray  # [learned features]
    points: np.ndarray  # [training examples, selected features]
    labels: np.ndarray  # [training examples]
    neighbours: int
    classes: int

    def probabilities(self, part: Part) -> np.ndarray:
        points, labels = self._placed["points"], self._placed["labels"]
        return in_chunks(
            lambda queries: _vote_shares(points, labels, queries, self.neighbours, self.classes),
            self.network.learned_features(part)[:, self.mask],
        )

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        return super().from_tree({**tree, "network": TrainedNetwork.from_tree(tree["network"])})

    def _numbers(self) -> dict[str, Any]:
        return {"points": self.points, "labels": self.labels}
