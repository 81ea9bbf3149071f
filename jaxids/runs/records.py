"""A log of JSON records that only grows. Each checkpoint owns a prefix of it."""

import json
import os
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple


class Prefix(NamedTuple):
    size: int = 0  # in bytes
    checksum: int = 0


def append_records(log: Path, after: Prefix, records: Iterable[Any]) -> Prefix:
    """Write `records` in place of whatever follows `after`, which no checkpoint needs."""
    lines = "".join(json.dumps(record) + "\n" for record in records).encode()
    if not lines:
        return after
    with log.open("ab") as file:
        file.truncate(after.size)
        file.write(lines)
        file.flush()
        os.fsync(file.fileno())
    return Prefix(after.size + len(lines), zlib.crc32(lines, after.checksum))


def read_records(log: Path, prefix: Prefix) -> list[Any]:
    """Raises ValueError if the log does not begin with `prefix`."""
    if not prefix.size:
        return []
    with log.open("rb") as file:
        lines = file.read(prefix.size)
    if Prefix(len(lines), zlib.crc32(lines)) != prefix:
        raise ValueError(f"{log} is damaged")
    return [json.loads(line) for line in lines.splitlines()]
