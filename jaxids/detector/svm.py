"""A calibrated RBF support vector machine, fitted by scikit-learn and kept as plain arrays."""

from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxids.data.parts import Part
from jaxids.detector.member import Member, in_chunks, own_rows

_CALIBRATION_SHARE = 0.2


@dataclass(frozen=True)
class SupportVectors(Member):
    """One machine for each class against the rest, and a softmax regression on their margins.

    Both are linear in the kernel's values, so they are stored as one affine map.
    """

    kind = "svm"

    vectors: np.ndarray  # [vectors, features]
    weights: np.ndarray  # [vectors, classes]
    bias: np.ndarray  # [classes], -inf for a class that training did not hold
    gamma: float

    @classmethod
    def fit(cls, train: Part, classes: int, seed: int) -> Self:
        # Prediction does not need these.
        from sklearn.linear_model import LogisticRegression
        from sklearn.svm import SVC

        rows, labels = own_rows(train), train.labels
        held_out = np.random.default_rng(seed).random(len(rows)) < _CALIBRATION_SHARE
        present, first_rows = np.unique(labels, return_index=True)
        # One row of every class is on both sides, so that the rarest can be fitted and calibrated.
        fitting, calibrating = (
            np.union1d(np.flatnonzero(side), first_rows) for side in (~held_out, held_out)
        )
        gamma = 1 / (rows.shape[1] * float(rows.var()) or 1)
        machines = [
            SVC(gamma=gamma).fit(rows[fitting], labels[fitting] == label, train.weights[fitting])
            for label in present
        ]
        margins = np.stack([one.decision_function(rows[calibrating]) for one in machines], axis=1)
        regression = LogisticRegression(max_iter=1000).fit(margins, labels[calibrating])

        # With two classes scikit-learn gives only the second one's logit.
        scored = present[-len(regression.coef_) :]
        duals = np.zeros((len(fitting), len(machines)))
        for column, machine in enumerate(machines):
            duals[machine.support_, column] = machine.dual_coef_[0]
        support = duals.any(axis=1)
        weights = np.zeros((support.sum(), classes), np.float32)
        weights[:, scored] = duals[support] @ regression.coef_.T
        bias = np.where(np.isin(np.arange(classes), present), 0, -np.inf).astype(np.float32)
        bias[scored] = regression.coef_ @ [one.intercept_[0] for one in machines]
        bias[scored] += regression.intercept_
        return cls(rows[fitting][support], weights, bias, gamma)

    def probabilities(self, part: Part) -> np.ndarray:
        return in_chunks(lambda rows: _answer(self._placed, rows), own_rows(part))


@jax.jit
def _answer(machine: dict[str, Array], rows: Array) -> Array:
    vectors = machine["vectors"]
    with jax.default_matmul_precision("highest"):
        squares = jnp.sum(rows**2, 1)[:, None] - 2 * rows @ vectors.T + jnp.sum(vectors**2, 1)
        kernel = jnp.exp(-machine["gamma"] * jnp.maximum(squares, 0))
        return jax.nn.softmax(kernel @ machine["weights"] + machine["bias"])
