"""What the user passes as data, expanded into the single tables that it stands for."""

import gzip
import os
import sys
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import pandas as pd

from jaxids.data.demo import demo_traffic
from jaxids.data.profiles import PROFILES
from jaxids.data.wording import counted, listed
from jaxids.errors import InputError
from jaxids.files import RUN_MANIFEST

DEMO = "demo"
# The column that holds the `y` of an `(X, y)` pair.
PAIR_LABEL = "(y)"

_TABLE_SUFFIXES = {
    *(".csv", ".tsv", ".tab", ".txt", ".data", ".arff", ".binetflow", ".log", ".labeled"),
    *(".jsonl", ".ndjson", ".json", ".parquet", ".pq", ".gz", ".zip", ".rar"),
}
_NOT_TABLES = {"readme", "license", "licence"}.union(*(p.other_files for p in PROFILES.values()))


@dataclass(frozen=True)
class File:
    """A file on disk, or one member of a zip archive."""

    location: Path
    member: str | None = None

    @property
    def name(self) -> str:
        return str(self.location / self.member if self.member else self.location)

    @property
    def path(self) -> Path:
        """Where the file would be once unpacked. Labels and devices are read from this."""
        location = Path(os.path.normpath(self.location.absolute()))
        return location.parent / self.member if self.member else location

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The file's bytes, decompressed."""
        with ExitStack() as stack:
            stream: IO[bytes] = stack.enter_context(self.location.open("rb"))
            if self.member:
                archive = stack.enter_context(zipfile.ZipFile(stream))
                stream = stack.enter_context(archive.open(self.member))
            compressed = stream.read(2) == b"\x1f\x8b"
            stream.seek(0)
            if compressed:
                stream = cast(IO[bytes], stack.enter_context(gzip.open(stream)))
            yield stream


@dataclass(frozen=True, eq=False)
class Frame:
    """A table that is already in memory."""

    name: str
    frame: pd.DataFrame
    synthetic: bool = False

    @property
    def path(self) -> Path:
        return Path(self.name)


@dataclass(frozen=True)
class Pipe:
    """Text that is read once, from front to back: `location`, or else standard input."""

    name: str = "standard input"
    location: Path | None = None

    @property
    def path(self) -> Path:
        return Path(self.name)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self.location.open("rb") if self.location else nullcontext(sys.stdin.buffer) as stream:
            yield stream


type Origin = File | Frame | Pipe
type Source = str | os.PathLike[str] | pd.DataFrame | np.ndarray | tuple[Any, Any] | Origin


def stem(path: Path) -> str:
    """A file's name without the suffixes of its format and compression."""
    while path.suffix.lower() in _TABLE_SUFFIXES:
        path = path.with_suffix("")
    return path.name


def expand(sources: Sequence[Source], notes: list[str], role: str = "table") -> list[Origin]:
    """List the tables in `sources`, in a fixed order and each file once."""
    origins: list[Origin] = []
    for position, source in enumerate(sources, start=1):
        if isinstance(source, File | Frame | Pipe):
            origins.append(source)
        elif not isinstance(source, str | os.PathLike):
            origins.append(_frame(source, f"{role} {position}"))
        elif source == DEMO:
            origins.append(Frame("synthetic demo traffic", demo_traffic(), synthetic=True))
        else:
            origins += _files(Path(source).expanduser(), notes)
    return list({identity(origin): origin for origin in origins}.values())


def identity(origin: Origin) -> object:
    """Equal for two ways to name one file."""
    return (origin.location.resolve(), origin.member) if isinstance(origin, File) else origin


def _frame(source: Any, name: str) -> Frame:
    features, labels = source if isinstance(source, tuple) else (source, None)
    if not isinstance(features, pd.DataFrame):
        if np.ndim(features) != 2:
            raise InputError(f"{name}: X has shape {np.shape(features)}. Pass [rows, columns].")
        features = pd.DataFrame(features).add_prefix("x")
    if labels is not None:
        if np.shape(labels) != (len(features),):
            raise InputError(
                f"{name}: X has {counted(len(features), 'row')} and y has shape "
                f"{np.shape(labels)}. Pass one label for each row."
            )
        features = features.assign(**{PAIR_LABEL: np.asarray(labels)})
    return Frame(name, features)


def _files(path: Path, notes: list[str]) -> list[File]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path, or try '{DEMO}'.")
    if path.is_dir():
        # A run that was written among the data is not data.
        runs = {manifest.parent for manifest in path.rglob(RUN_MANIFEST)}
        files = (
            file for file in path.rglob("*") if file.is_file() and runs.isdisjoint(file.parents)
        )
        inside = [str(file.relative_to(path)) for file in files]
        return [
            file for name in _tables(path, inside, notes) for file in _files(path / name, notes)
        ]
    if not path.is_file():
        raise InputError(f"{path} is a pipe or a device. Save the rows to a file, and pass that.")
    if path.suffix.lower() in (".rar", ".xlsx", ".xls", ".ods", ".pcap", ".pcapng"):
        raise InputError(f"{path}: cannot read {path.suffix} files. Put CSV files in its place.")
    if not zipfile.is_zipfile(path):
        return [File(path)]
    with zipfile.ZipFile(path) as archive:
        members = [member.filename for member in archive.infolist() if not member.is_dir()]
    return [
        File(path, name)
        for name in (members if len(members) == 1 else _tables(path, members, notes))
    ]


def _tables(container: Path, names: list[str], notes: list[str]) -> list[str]:
    """The names in a folder or an archive that are tables."""
    tables: list[str] = []
    others: list[str] = []
    for name in sorted(names):
        path = Path(name)
        if any(part.startswith((".", "__MACOSX")) for part in path.parts):
            continue
        if path.suffix.lower() == ".rar" and (container / path.with_suffix("")).is_dir():
            continue  # Already unpacked beside itself.
        is_table = path.suffix.lower() in _TABLE_SUFFIXES and stem(path).lower() not in _NOT_TABLES
        (tables if is_table else others).append(name)
    if not tables:
        raise InputError(f"{container} holds no CSV, TSV, Parquet, JSON Lines, ARFF or Zeek file.")
    if others:
        notes.append(f"Skipped in {container}, as not data: {listed(others)}.")
    return tables
