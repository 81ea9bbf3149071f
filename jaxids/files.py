"""Writes that a crash cannot leave half done."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from jaxids.errors import InputError

_LOCK = ".lock"
FORMAT_VERSION = 2
RUN_MANIFEST = "run.json"  # marks a folder as a run's


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which then takes the place of `path` in one step."""
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def holding(folder: Path, wait: bool = False) -> Iterator[None]:
    """Make `folder`, and keep other processes out. The system frees a killed process's lock."""
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as held:
        try:
            held.enter_context(filelock.FileLock(folder / _LOCK, blocking=wait))
        except filelock.Timeout:
            raise InputError(
                f"{folder} is in use by another jaxids process. Wait for it, or stop it."
            ) from None
        yield


def is_vacant(folder: Path, first_file: str) -> bool:
    """Whether it is absent, or holds only what a start that was killed leaves."""
    leftovers = (_LOCK, f".partial-{first_file}")
    return not folder.exists() or (
        folder.is_dir() and all(one.name in leftovers for one in folder.iterdir())
    )


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_versioned(path: Path, content: dict[str, Any]) -> None:
    """Write JSON that says which format it has."""
    versioned = {"format_version": FORMAT_VERSION, **content}
    write_text(path, json.dumps(versioned, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_versioned(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        version = content["format_version"]
        is_newer = version > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error!r}). Restore it from a copy.") from None
    if is_newer:
        raise InputError(
            f"{path} has format {version}, and this jaxids reads up to {FORMAT_VERSION}. "
            "Upgrade jaxids."
        )
    return content
