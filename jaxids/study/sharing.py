"""Finished stages, kept by key so that no other cell runs them again."""

import shutil
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from jaxids.files import read_versioned, write_versioned


class Record(NamedTuple):
    summary: dict[str, Any]  # as in `result.json`
    seconds: float


class SharedStages:
    """Copies, so that extending or deleting one cell's run cannot change another's."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def has(self, key: str) -> bool:
        return self._record(key).exists()

    def record(self, key: str) -> Record | None:
        if not self.has(key):
            return None
        stored = read_versioned(self._record(key))
        return Record(stored["summary"], stored["seconds"])

    def lend(self, key: str, checkpoints: Path) -> None:
        """Give a run the stage's checkpoints, unless it has its own."""
        _copy(self._path / key, checkpoints)

    def keep(self, key: str, checkpoints: Path, record: Record | None = None) -> None:
        self._path.mkdir(exist_ok=True)
        # If the first cell to need a stage fails in it, several workers may finish it at once.
        with filelock.FileLock(self._path / ".lock"):
            _copy(checkpoints, self._path / key)
            if record and not self.has(key):
                write_versioned(self._record(key), record._asdict())

    def _record(self, key: str) -> Path:
        return self._path / f"{key}.json"


def _copy(source: Path, target: Path) -> None:
    """All of the folder or none, whenever the process is killed."""
    if source.exists() and not target.exists():
        partial = target.with_name(f".partial-{target.name}")
        shutil.rmtree(partial, ignore_errors=True)
        shutil.copytree(source, partial)
        partial.rename(target)
