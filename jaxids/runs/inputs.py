"""Find a run's data again, and make sure that it has not changed."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from jaxids.data.inventory import changes
from jaxids.errors import InputError
from jaxids.runs.folder import Manifest, RunFolder

if TYPE_CHECKING:
    from jaxids.data.dataset import Dataset
    from jaxids.data.sources import Source

_CHANGES_SHOWN = 5


def note_sources(
    manifest: Manifest, folder: RunFolder, data: Sequence[Source], test: Sequence[Source]
) -> None:
    """Record names that find the data from any working folder."""
    manifest.data, manifest.test = _names(data), _names(test)
    has_files = any(Path(name).is_absolute() for name in manifest.data or manifest.test or ())
    manifest.folder = str(folder.path.resolve()) if has_files else ""


def stored_sources(
    manifest: Manifest, folder: RunFolder, role: Literal["data", "test"]
) -> list[Source]:
    """Each source where it was, or else where it would be had it moved along with the run."""
    names: list[str] | None = getattr(manifest, role)
    if names is None:
        raise InputError(
            f"{folder.path} was searched on data in memory. Pass the same data to "
            f"jaxids.resume(run, {role}=...)."
        )

    def found(name: str) -> str:
        if not Path(name).is_absolute() or Path(name).exists():
            return name
        if (moved := _get_moved_path(name, manifest, folder)).exists():
            return str(moved)
        raise InputError(f"{name} is gone, and {folder.path} needs it. Say where with --{role}.")

    return [found(name) for name in names]


def list_source_paths(manifest: Manifest, folder: RunFolder) -> list[Path]:
    """Return every file or directory at which `stored_sources` may find the run's data."""
    names = [
        one for one in (*(manifest.data or ()), *(manifest.test or ())) if Path(one).is_absolute()
    ]
    return [*map(Path, names), *(_get_moved_path(name, manifest, folder) for name in names)]


def _get_moved_path(name: str, manifest: Manifest, folder: RunFolder) -> Path:
    relative_path = os.path.relpath(Path(name).resolve(), manifest.folder or folder.path)
    return Path(os.path.normpath(folder.path.resolve() / relative_path))


def require_same_rows(manifest: Manifest, folder: RunFolder, dataset: Dataset) -> None:
    if dataset.fingerprint == manifest.fingerprint:
        return
    named = changes(manifest.inventory, dataset.inventory) or ["the columns are in another order"]
    if len(named) > _CHANGES_SHOWN:
        named[_CHANGES_SHOWN:] = [f"and {len(named) - _CHANGES_SHOWN:,} more"]
    raise InputError(
        f"The data does not hold the rows that {folder.path} began with: {'; '.join(named)}. "
        f"Give the original with --data and --test, or search anew with --from {folder.path}."
    )


def _names(sources: Sequence[Source]) -> list[str] | None:
    """None if some of the data is in memory."""
    from jaxids.data.sources import DEMO

    names = [one for one in sources if isinstance(one, str | os.PathLike)]
    if len(names) < len(sources):
        return None
    return [DEMO if name == DEMO else str(Path(name).expanduser().absolute()) for name in names]
