"""Refuse a table that is past the limits, before it can fill the memory."""

import contextlib
import statistics
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet

from jaxids import limits
from jaxids.data.sources import File, Frame, Origin
from jaxids.errors import InputError

_FLOAT_BYTES = 4
_SNIFFED_LINES = 20
_DAMAGED = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, pa.ArrowException)
_FEWER_ROWS = "Sample the rows with --set data.rows_per_class=100000"


def check_sources(origins: Iterable[Origin]) -> None:
    """Look the tables over in constant memory. The members of one archive share its allowance."""
    unpacked: Counter[Path] = Counter()
    for origin in origins:
        if isinstance(origin, Frame):
            check_columns(origin.name, origin.frame.shape[1])
        if not isinstance(origin, File):
            continue
        with contextlib.suppress(*_DAMAGED):  # the reader explains damage
            packed = origin.location.stat().st_size
            allowed = max(limits.UNPACKED_BYTES, limits.UNPACKED_RATIO * packed)
            for size in _unpacked_sizes(origin):
                unpacked[origin.location] += size
                if unpacked[origin.location] > allowed:
                    raise InputError(
                        f"{origin.location} unpacks to more than {allowed / 1e6:,.0f} MB, over "
                        f"{limits.UNPACKED_RATIO} times its size. "
                        "If it is what you meant, pass it as plain CSV."
                    )


def check_columns(name: str, count: int) -> None:
    if count > limits.COLUMNS:
        raise InputError(
            f"{name} has {count:,} columns, and the limit is {limits.COLUMNS:,}. "
            "Keep fewer, or check that each record is a row."
        )


def check_encoded(name: str, rows: int, columns: int, window: int) -> None:
    """Check the arrays that are about to be made."""
    narrower = "data.max_categories or data.bins, or set data.categories=codes"
    if columns > limits.ENCODED_COLUMNS:
        raise InputError(
            f"{name} encodes to {columns:,} columns, and the limit is "
            f"{limits.ENCODED_COLUMNS:,}. Lower {narrower}."
        )
    needed, memory = _FLOAT_BYTES * rows * (columns + window), psutil.virtual_memory().total
    if needed > memory:
        raise InputError(
            f"{name} encodes to {needed / 1e9:,.1f} GB, and this machine has {memory / 1e9:,.1f}. "
            f"{_FEWER_ROWS}, or lower {narrower}."
        )


@contextlib.contextmanager
def explaining_full_memory() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise InputError(f"The data does not fit in memory. {_FEWER_ROWS}.") from None


def _unpacked_sizes(file: File) -> Iterator[int]:
    """Yield the file's size in pieces, and check its width on the way."""
    with file.open() as stream:
        block = stream.read(limits.LINE_BYTES)
        if block.startswith(b"PAR1"):
            metadata = pyarrow.parquet.read_metadata(stream)
            check_columns(file.name, metadata.num_columns)
            yield _FLOAT_BYTES * metadata.num_rows * metadata.num_columns
            return
        # The median, since one quoted cell may hold any number of commas.
        lines = block.splitlines()[:_SNIFFED_LINES] or [b""]
        separators = max(statistics.median_low(line.count(c) for line in lines) for c in b",;|\t")
        check_columns(file.name, separators + 1)
        # A plain file is no larger than itself, so its start is enough.
        is_packed = file.member or _is_gzip(file.location)
        while block:
            if len(block) == limits.LINE_BYTES and b"\n" not in block and b"\r" not in block:
                raise InputError(
                    f"{file.name} has a line of over {limits.LINE_BYTES:,} bytes. "
                    "Save it as a table with one record on each line."
                )
            yield len(block)
            block = stream.read(limits.LINE_BYTES) if is_packed else b""


def _is_gzip(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(2) == b"\x1f\x8b"
