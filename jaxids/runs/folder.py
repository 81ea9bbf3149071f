"""The files of a run. Importing this does not load JAX."""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import tomli_w
from pydantic import BaseModel, ValidationError

from jaxids.data.inventory import Entry
from jaxids.errors import InputError, StorageError, resume_command
from jaxids.files import (
    RUN_MANIFEST,
    holding,
    is_vacant,
    read_versioned,
    write_text,
    write_versioned,
)
from jaxids.recipes.loading import flatten, load_recipe, validate
from jaxids.recipes.schema import SEARCHING_STAGES, Recipe
from jaxids.runs.trials import Trial, TrialsFile

if TYPE_CHECKING:
    from jaxids.data.dataset import Dataset

# These may change between the commands of one run: they cannot change a finished trial.
_ADJUSTABLE = ("description", "budget", "engine.", "paper_protocol.")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Manifest(BaseModel):
    """What `resume` needs besides the recipe and the checkpoints."""

    data: list[str] | None = None  # None if it was not read from files
    test: list[str] | None = None
    fingerprint: str
    inventory: list[Entry] = []
    folder: str = ""  # where the run was, if it has files as data, to find them after a move
    asked: dict[str, Any] = {}  # the recipe before its defaults were spelt out or a budget cut it
    recipe: dict[str, Any]  # as last set by a command; `recipe.toml` is the copy for people
    asked_generations: dict[str, int]  # a budget may allow fewer
    extensions: int = 0
    seconds_before_extension: dict[str, float] = {}
    finished: bool = False
    seconds: dict[str, float] = {}

    @classmethod
    def begun(cls, dataset: "Dataset", recipe: Recipe, asked: Recipe) -> Self:
        return cls(
            fingerprint=dataset.fingerprint,
            inventory=list(dataset.inventory),
            asked=asked.to_table(),
            recipe=recipe.to_table(),
            asked_generations={one: getattr(recipe, one).generations for one in SEARCHING_STAGES},
        )


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.detector = path / "detector"
        self.checkpoints = path / "checkpoints"
        self.result = path / "result.json"
        self.trials = path / "trials.csv"
        self.recipe = path / "recipe.toml"
        self.split = path / "split.parquet"
        self.test_predictions = path / "test_predictions.parquet"
        self.manifest = path / RUN_MANIFEST
        self.report = path / "report.html"
        self._trials_file = TrialsFile(self.trials)

    @property
    def holds_run(self) -> bool:
        return self.manifest.exists()

    def require_vacant(self) -> None:
        if self.holds_run:
            raise InputError(
                f"{self.path} already holds a run. Choose another --out, or continue it with "
                f"`{resume_command(self.path)}`."
            )
        if not is_vacant(self.path, RUN_MANIFEST):
            raise InputError(f"{self.path} is not an empty folder. Choose another --out.")

    def require_run(self) -> None:
        if not self.holds_run:
            raise InputError(f"{self.path} holds no run. Give the folder that a search wrote.")

    def discard_if_untrained(self) -> None:
        """Undo a start that was refused, so that the mended command can use the folder."""
        if {stage.name for stage in self.checkpoints.glob("*")} <= {"baseline"}:
            shutil.rmtree(self.checkpoints, ignore_errors=True)
            for file in (self.recipe, self.split, self.trials, self.manifest):
                file.unlink(missing_ok=True)

    @contextlib.contextmanager
    def locked(self, wait: bool = False) -> Iterator[None]:
        """Keep other processes out, and explain a disk's failure."""
        try:
            with holding(self.path, wait):
                yield
        except OSError as error:
            raise self._explained(error) from error

    def _explained(self, error: OSError) -> StorageError:
        mend = "Free some space" if error.errno in _NO_ROOM else "Mend that"
        advice = f"{mend}, or choose another --out, and search again."
        if os.path.isfile(self.manifest):  # noqa: PTH113 (Path's raises without permission)
            advice = (
                f"The checkpoints are safe. {mend}, or copy the folder elsewhere, then: "
                f"{resume_command(self.path)}"
            )
        reason = os.strerror(error.errno) if error.errno else str(error)
        place = f" ({error.filename})" if error.filename else ""
        explained = StorageError(f"Cannot go on in {self.path}: {reason}{place}. {advice}")
        explained.errno = error.errno
        return explained

    def read_manifest(self) -> Manifest:
        try:
            return Manifest.model_validate(read_versioned(self.manifest))
        except ValidationError as invalid:
            key = invalid.errors()[0]["loc"][0]
            raise InputError(
                f"{self.manifest} is damaged at {key!r}. Restore it from a copy."
            ) from None

    def write_manifest(self, manifest: Manifest) -> None:
        write_versioned(self.manifest, manifest.model_dump())

    def write_recipe(self, recipe: Recipe, manifest: Manifest) -> None:
        """Record a change to the recipe. Killed midway, the run has no stale `recipe.toml`."""
        self.recipe.unlink(missing_ok=True)
        manifest.recipe = recipe.to_table()
        self.write_manifest(manifest)
        write_text(self.recipe, tomli_w.dumps(manifest.recipe))

    def read_recipe(self, manifest: Manifest) -> Recipe:
        """The run's recipe. An edit that would mix two searches in one run is refused."""
        # Validating both gives each the settings that a later release has added.
        stored = validate(manifest.recipe, f"{self.manifest}: ")
        if not self.recipe.exists():
            return stored
        recipe = load_recipe(self.recipe)
        before, after = flatten(stored.to_table()), flatten(recipe.to_table())
        changes = [
            f"{key} from {before.get(key)!r} to {after.get(key)!r}"
            for key in sorted(before | after)
            if before.get(key) != after.get(key) and not key.startswith(_ADJUSTABLE)
        ]
        if changes:
            raise InputError(
                f"{self.recipe} has changed since the run began: {'; '.join(changes)}. "
                "Undo that, or start a new search with this file as its --recipe."
            )
        return recipe

    def write_trials(self, trials: Mapping[str, Sequence[Trial]]) -> None:
        """Write every stage's trials, at the cost of those that are new."""
        self._trials_file.write(trials)
