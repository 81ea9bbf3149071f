"""The files of a study. Importing this does not load JAX."""

from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from jaxids.errors import InputError
from jaxids.files import holding, is_vacant, read_versioned, write_versioned
from jaxids.recipes.schema import Precision

INDEX_NAME = "study.json"


@dataclass(frozen=True)
class Place:
    """A cell's place in the tables. Names live only here, so renaming reruns nothing."""

    dataset: str
    protocol: str
    variant: str
    seed: int
    cell: str


class Index(BaseModel):
    title: str
    metrics: tuple[str, ...]
    reference: str
    places: list[Place]
    # The `engine.precision` of variants that set none. A format 1 study lacks the field.
    default_precision: Precision | None = "float32"


class Outcome(BaseModel):
    """What the tables need of one cell."""

    error: str | None = None
    traceback: str | None = None
    synthetic: bool = False
    test: dict[str, Any] = {}  # metrics, under dotted names
    test_to_training: float = 0.0  # the ratio of their rows
    features: int = 0  # encoded columns that the detector reads
    evaluations: dict[str, int] = {}
    stopped_early: list[str] = []
    curves: dict[str, list[tuple[int, float]]] = {}  # the best fitness after so many evaluations
    seconds: float = 0.0


class StudyFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.index = path / INDEX_NAME
        self.stages = path / "stages"
        self.tables = path / "tables"

    def cell(self, key: str) -> Path:
        return self.path / "cells" / key

    def require_own(self) -> None:
        """Refuse to write among somebody's other files."""
        if not (self.index.exists() or is_vacant(self.path, INDEX_NAME)):
            raise InputError(f"{self.path} is neither empty nor a study. Choose another --out.")

    def locked(self) -> AbstractContextManager[None]:
        return holding(self.path)

    def read_index(self) -> Index:
        try:
            return Index.model_validate(read_versioned(self.index))
        except ValidationError:
            raise InputError(f"{self.index} is damaged. Run the study again.") from None

    def read_default_precision(self) -> Precision | None:
        """Return the default that the study began with, so that its finished tasks stay valid."""
        with suppress(InputError, FileNotFoundError):  # a damaged index is written again
            return self.read_index().default_precision
        return None

    def write_index(self, index: Index) -> None:
        write_versioned(self.index, index.model_dump())

    def outcome(self, key: str) -> Outcome | None:
        """None if the cell has not ended."""
        path = self._outcome(key)
        return Outcome.model_validate(read_versioned(path)) if path.exists() else None

    def is_done(self, key: str) -> bool:
        outcome = self.outcome(key)
        return outcome is not None and outcome.error is None

    def write_outcome(self, key: str, outcome: Outcome) -> None:
        self.cell(key).mkdir(parents=True, exist_ok=True)
        write_versioned(self._outcome(key), outcome.model_dump())

    def _outcome(self, key: str) -> Path:
        return self.cell(key) / "cell.json"
