"""The results of the configurations scored so far, so that none is trained twice."""

from collections.abc import Sequence

import numpy as np

from jaxids.models.candidates import distinct, identity
from jaxids.models.family import Configuration
from jaxids.population.fitness import Score
from jaxids.population.successive_halving import Results


class ResultCache:
    def __init__(self) -> None:
        self._rows: dict[tuple, tuple[float, ...]] = {}

    def add_results(self, configurations: Sequence[Configuration], results: Results) -> None:
        rows = zip(*results.score, results.trained, strict=True)
        self._rows.update(zip(map(identity, configurations), rows, strict=True))

    def find_missing(self, configurations: Sequence[Configuration]) -> list[Configuration]:
        return [one for one in distinct(configurations) if identity(one) not in self._rows]

    def get_results(self, configurations: Sequence[Configuration]) -> Results:
        rows = np.array([self._rows[identity(one)] for one in configurations], np.float32)
        *score, trained = rows.reshape(-1, len(Score._fields) + 1).T
        return Results(Score(*score), trained)
