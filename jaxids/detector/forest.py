"""A random forest, fitted by scikit-learn and kept as plain arrays."""

from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxids.data.parts import Part
from jaxids.detector.member import Member, in_chunks, own_rows


@dataclass(frozen=True)
class Forest(Member):
    """The nodes of all trees in one table. A leaf is its own child."""

    kind = "forest"

    roots: np.ndarray  # [trees]
    children: np.ndarray  # [nodes, 2]
    feature: np.ndarray  # [nodes]
    threshold: np.ndarray  # [nodes]
    shares: np.ndarray  # [nodes, classes]
    depth: int

    @classmethod
    def fit(cls, train: Part, classes: int, trees: int, seed: int) -> Self:
        from sklearn.ensemble import RandomForestClassifier  # prediction does not need it

        forest = RandomForestClassifier(trees, random_state=seed, n_jobs=-1)
        forest.fit(own_rows(train), train.labels, train.weights)
        grown = [estimator.tree_ for estimator in forest.estimators_]

        def joined(attribute: str) -> np.ndarray:
            return np.concatenate([getattr(tree, attribute) for tree in grown])

        sizes = [tree.node_count for tree in grown]
        roots = np.cumsum([0, *sizes[:-1]])
        local = np.stack([joined("children_left"), joined("children_right")], axis=1)
        own = np.arange(len(local))[:, None]
        children = np.where(local < 0, own, local + np.repeat(roots, sizes)[:, None])
        shares = np.zeros((len(local), classes), np.float32)
        shares[:, forest.classes_] = joined("value")[:, 0]
        # Rounded down, a threshold divides float32 inputs exactly as it did in float64.
        exact = joined("threshold")
        rounded = exact.astype(np.float32)
        return cls(
            roots=roots.astype(np.int32),
            children=children.astype(np.int32),
            feature=joined("feature").clip(0).astype(np.int32),
            threshold=np.where(rounded > exact, np.nextafter(rounded, -np.inf), rounded),
            shares=shares,
            depth=max(int(tree.max_depth) for tree in grown),
        )

    def probabilities(self, part: Part) -> np.ndarray:
        return in_chunks(lambda rows: _descend(self._placed, rows), own_rows(part))


@jax.jit
def _descend(forest: dict[str, Array], rows: Array) -> Array:
    def step(_: Array, nodes: Array) -> Array:
        cells = jnp.take_along_axis(rows, forest["feature"][nodes], axis=1)
        return forest["children"][nodes, (cells > forest["threshold"][nodes]).astype(int)]

    leaves = lax.fori_loop(0, forest["depth"], step, jnp.tile(forest["roots"], (len(rows), 1)))
    return forest["shares"][leaves].mean(axis=1)
