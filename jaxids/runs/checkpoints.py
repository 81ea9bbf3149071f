"""A stage's checkpoints: host arrays, JSON notes and records, written together or not at all."""

import errno
import json
import os
import shutil
import threading
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from orbax.checkpoint import v1 as ocp

from jaxids.errors import InputError
from jaxids.files import FORMAT_VERSION
from jaxids.runs.migrations import migrate_checkpoint
from jaxids.runs.records import Prefix, append_records, read_records

Tree = TypeVar("Tree")

# Any other error of the system may pass, and a sound checkpoint must not be given up for it.
_DAMAGE = (None, errno.ENOENT, errno.EINVAL)
_ARCHIVE = "archive.npz"
# Orbax numbers its operations in a global, so two threads must not be inside it at once.
_ORBAX = threading.Lock()


class Checkpoint(NamedTuple):
    arrays: dict[str, np.ndarray]  # by their paths in the saved tree
    notes: dict[str, Any]
    records: list[Any]  # all that this checkpoint and those before it appended
    lineage: Any

    def restore(self, target: Tree) -> Tree:
        """The saved tree, on the host, in the structure and shapes of `target`."""

        def restored(path: jax.tree_util.KeyPath, like: Any) -> np.ndarray:
            return np.asarray(self.arrays[_name(path)], like.dtype).reshape(like.shape)

        return jax.tree.map_with_path(restored, target)

    def get_arrays(self, key: str) -> dict[str, np.ndarray]:
        """Return the flat dictionary of arrays that was saved under `key`."""
        prefix = f"{key}-"
        names = (name for name in self.arrays if name.startswith(prefix))
        return {name.removeprefix(prefix): self.arrays[name] for name in names}


class _Tip(NamedTuple):
    """The checkpoint that the next one continues."""

    path: Path
    lineage: str
    prefix: Prefix


class Checkpoints:
    """One stage's folder: the two newest checkpoints, and the log of their records."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._log = self._folder / "records.jsonl"
        self._tip: _Tip | None = None
        self.damaged: list[Path] = []
        """The checkpoints that `latest` passed over."""

    def save(
        self, tree: Any, notes: dict[str, Any], append: Iterable[Any] = (), lineage: Any = None
    ) -> None:
        """Add a checkpoint and prune old ones. Under a new `lineage` the stage starts afresh."""
        if self._tip is None:
            self.latest()
        tip = self._tip if self._tip and self._tip.lineage == json.dumps(lineage) else None
        if tip is None:
            self._clear()
        prefix = append_records(self._log, tip.prefix if tip else Prefix(), append)
        leaves = jax.tree.leaves_with_path(jax.device_get(tree))
        archive = _Archive(
            {"version": FORMAT_VERSION, "notes": notes, "lineage": lineage, "prefix": prefix},
            {_name(path): np.asarray(leaf) for path, leaf in leaves},
        )
        path = self._folder / str(max((int(one.name) + 1 for one in self._saved()), default=0))
        with _ORBAX:
            ocp.save_checkpointables(path, {"state": archive})
        self._tip = _Tip(path, json.dumps(lineage), prefix)
        for stale in set(self._folder.iterdir()) - {path, tip.path if tip else path}:
            if stale.is_dir():
                shutil.rmtree(stale)

    def latest(self) -> Checkpoint | None:
        """The newest checkpoint that can be read, or None to start the stage. Writes nothing."""
        self._tip, self.damaged = None, []
        for path in reversed(self._saved()):
            try:
                with _ORBAX:
                    ocp.load_checkpointables(path, {"state": (archive := _Archive())})
                header, prefix = archive.header, Prefix(*archive.header["prefix"])
                records = read_records(self._log, prefix)
            except Exception as error:  # Orbax, zipfile and NumPy raise many kinds for damage
                if isinstance(error, MemoryError) or getattr(error, "errno", None) not in _DAMAGE:
                    raise
                self.damaged.append(path)
                continue
            self._tip = _Tip(path, json.dumps(header["lineage"]), prefix)
            arrays, notes = archive.arrays, header["notes"]
            if "version" not in header:
                arrays, notes = migrate_checkpoint(arrays, notes)
            return Checkpoint(arrays, notes, records, header["lineage"])
        # Only the first checkpoint has the stage's start just before it.
        if self.damaged and self.damaged[-1].name != "0":
            raise InputError(
                f"{self._folder}: no checkpoint can be read. Restore the folder from a copy, "
                "or delete it to repeat the stage."
            )
        return None

    def _saved(self) -> list[Path]:
        # Orbax writes under a suffixed name, and renames the folder when it is complete.
        complete = (path for path in self._folder.glob("*") if path.name.isdecimal())
        return sorted(complete, key=lambda path: int(path.name))

    def _clear(self) -> None:
        """Empty the folder. Half-deleted checkpoints would look damaged, so they move first."""
        self._tip = None
        for path in self._saved():
            path.rename(path.with_name(f"{path.name}-void-{os.urandom(4).hex()}"))
        self._folder.mkdir(parents=True, exist_ok=True)
        self._log.unlink(missing_ok=True)


@dataclass
class _Archive:
    """An Orbax `StatefulCheckpointable` in one NumPy archive.

    Against Orbax's own tree format it takes a fifth of the time for a swarm's state, has a
    checksum on every byte, and meets a full disk with an OSError.
    """

    header: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    async def save(self, directory: ocp.path.PathAwaitingCreation) -> Awaitable[None]:
        header = json.dumps({**self.header, "names": list(self.arrays)}).encode()

        async def write() -> None:
            with Path(await directory.await_creation(), _ARCHIVE).open("wb") as file:
                np.savez(file, np.frombuffer(header, np.uint8), *self.arrays.values())
                file.flush()
                os.fsync(file.fileno())

        return write()

    async def load(self, directory: ocp.path.Path) -> Awaitable[None]:
        async def read() -> None:
            with Path(directory, _ARCHIVE).open("rb") as file:
                header, *arrays = np.load(file, allow_pickle=False).values()
            self.header = json.loads(header.tobytes())
            self.arrays = dict(zip(self.header["names"], arrays, strict=True))

        return read()


def _name(path: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="-")
