"""Download a dataset's files into the user's cache, checked against their SHA-256."""

import os
from pathlib import Path
from typing import Any

import platformdirs
import pooch

from jaxids.data.profiles.profile import Download
from jaxids.errors import InputError


def cache_folder(dataset: str) -> Path:
    """Where a dataset is kept. `JAXIDS_DATA` moves the whole cache."""
    root = os.environ.get("JAXIDS_DATA") or platformdirs.user_cache_path("jaxids") / "datasets"
    return Path(root) / dataset


def download(file: Download, folder: Path, progress: Any = False) -> Path:
    """The path of `file` in `folder`, fetched unless a sound copy is already there.

    `progress` is a bar with tqdm's interface, as pooch takes it.
    """
    pooch.get_logger().setLevel("WARNING")
    try:
        path = pooch.retrieve(
            file.url, f"sha256:{file.sha256}", file.filename, folder, progressbar=progress
        )
    except ValueError as error:
        raise InputError(
            f"{file.url} served a file with the wrong checksum, so it was discarded. "
            "Try again, or get the dataset from its home page."
        ) from error
    except OSError as error:
        raise InputError(
            f"Cannot fetch {file.url} ({error}). Check the connection, or download it yourself "
            f"and save it as {folder / file.filename}."
        ) from error
    return Path(path)
