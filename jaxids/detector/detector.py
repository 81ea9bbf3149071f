"""Raw rows in, classes and probabilities out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from jaxids.analysis.metrics import classification_metrics
from jaxids.data.parts import Part
from jaxids.data.preprocessing import Preprocessing, Reading
from jaxids.data.readers import CHUNK_ROWS
from jaxids.data.selection import with_columns
from jaxids.data.sources import Source
from jaxids.data.streaming import stream_examples
from jaxids.detector.alarms import BenignScores, alarm_scores, check_rate, thresholded
from jaxids.detector.member import Member
from jaxids.detector.temperature import tempered
from jaxids.errors import InputError


@dataclass(frozen=True)
class Detector:
    """Preprocessing, a choice of its encoded columns, and a weighted vote of members."""

    preprocessing: Preprocessing
    columns: Sequence[int]
    members: Sequence[Member]
    weights: Sequence[float]
    benign: int | None
    temperature: float = 1.0
    """The probabilities are softmax(log(vote) / temperature)."""
    threshold: float | None = None
    """If set, a row is given its likeliest attack where 1 - P(benign) is above it, else benign."""
    benign_scores: BenignScores | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        return self.preprocessing.classes

    @property
    def features(self) -> tuple[str, ...]:
        """The source columns that the members read."""
        return self.preprocessing.encoder.features

    def predict(self, *data: Source, carry: Sequence[str] = ()) -> pd.DataFrame:
        """A `prediction` and each class's `probability_CLASS`, for each row of `data`, in order.

        The input columns named in `carry` come first, as text.
        """
        return pd.concat(self.predict_chunks(*data, carry=carry), ignore_index=True)

    def predict_chunks(
        self,
        *data: Source,
        carry: Sequence[str] = (),
        chunk_rows: int = CHUNK_ROWS,
        notes: list[str] | None = None,
    ) -> Iterator[pd.DataFrame]:
        """`predict`'s rows, at most `chunk_rows` at a time. No rows give one empty chunk.

        What was skipped or could not be read is appended to `notes`.
        """
        carry = [carry] if isinstance(carry, str) else list(dict.fromkeys(carry))
        no_answers = self.answers(np.empty((0, len(self.classes)), np.float32))
        if taken := [name for name in carry if name in no_answers]:
            raise InputError(
                f"Cannot carry {taken[0]!r}: the output has a column of that name. Rename it."
            )
        if chunk_rows < 1:
            raise InputError(f"chunk_rows must be at least 1, not {chunk_rows}.")
        reading = Reading(False, carry, chunk_rows, [] if notes is None else notes)
        is_empty = True
        for table, part in stream_examples(self.preprocessing, data, reading):
            is_empty = False
            yield _with_texts(table.texts, self.answers(self.probabilities(part)))
        if is_empty:
            yield _with_texts(dict.fromkeys(carry, pd.Categorical([])), no_answers)

    def evaluate(self, *data: Source, notes: list[str] | None = None) -> dict[str, Any]:
        """The metrics on labelled `data`. A class that training never saw counts as an error."""
        reading = Reading(labelled=True, notes=[] if notes is None else notes)
        labels, probabilities = [], []
        for table, part in stream_examples(self.preprocessing, data, reading):
            labels.append(table.labels)
            probabilities.append(self.probabilities(part))
        ids, unseen = self.preprocessing.ids(union_categoricals(labels))
        return self.metrics(ids, np.concatenate(probabilities), unseen)

    def in_arrival_order(self) -> Self:
        """A copy whose windows follow the rows as they come, and not the time column."""
        return replace(self, preprocessing=self.preprocessing.model_copy(update={"time": None}))

    def with_max_fpr(self, rate: float) -> Self:
        """A copy whose threshold lets at most `rate` of the benign validation rows raise alarms."""
        check_rate(rate, None if self.benign_scores is None else self.benign_scores.rows)
        assert self.benign_scores is not None
        return replace(self, threshold=self.benign_scores.threshold(rate))

    def with_benign_scores(self, labels: np.ndarray, probabilities: np.ndarray) -> Self:
        """A copy that can set its threshold, given its own answers on the validation rows."""
        if self.benign is None:
            return self
        scores = alarm_scores(probabilities[labels == self.benign], self.benign)
        return replace(self, benign_scores=BenignScores.of(scores))

    def metrics(
        self, labels: np.ndarray, probabilities: np.ndarray, unseen: Sequence[str]
    ) -> dict[str, Any]:
        """Score what this detector predicts from `probabilities` `[rows, classes]`."""
        return classification_metrics(
            labels, probabilities, self.classes, self.benign, unseen, self.decide(probabilities)
        )

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The predicted class of each row, as its position in `classes`."""
        if self.threshold is None or self.benign is None:
            return probabilities.argmax(axis=1)
        return thresholded(probabilities, self.benign, self.threshold)

    def answers(self, probabilities: np.ndarray) -> pd.DataFrame:
        """Name the columns of `probabilities` `[rows, classes]`, and add the prediction."""
        frame = pd.DataFrame(probabilities, columns=[f"probability_{c}" for c in self.classes])
        frame.insert(0, "prediction", pd.array(self.classes, "str")[self.decide(probabilities)])
        return frame

    def vote(self, answers: Sequence[np.ndarray]) -> np.ndarray:
        """Combine the members' probabilities, each `[rows, classes]`."""
        weighted = (np.float32(w) * one for w, one in zip(self.weights, answers, strict=True))
        return tempered(np.asarray(sum(weighted)), self.temperature)

    def probabilities(self, encoded: Part) -> np.ndarray:
        """Answer for examples that `preprocessing` made: float32 `[examples, classes]`."""
        chosen = with_columns(encoded, self.columns)
        return self.vote([member.probabilities(chosen) for member in self.members])


def _with_texts(texts: dict[str, pd.Categorical], answers: pd.DataFrame) -> pd.DataFrame:
    for position, (name, text) in enumerate(texts.items()):
        answers.insert(position, name, pd.Series(text).astype("str"))
    return answers
