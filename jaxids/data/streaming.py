"""A detector's examples, a chunk at a time. They are the same wherever the chunks are cut."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from jaxids.data.cells import Column, as_numbers, as_text, category_numbers
from jaxids.data.encoding import CategoryEncoding, NumberEncoding
from jaxids.data.names import name_key
from jaxids.data.parts import Part, sliding_windows
from jaxids.data.preprocessing import Preprocessing, Reading
from jaxids.data.sources import Origin, Pipe, Source, expand
from jaxids.data.table import Table, join_tables
from jaxids.data.times import iso_seconds, to_seconds
from jaxids.errors import InputError

type Windower = Callable[[Table], tuple[np.ndarray, np.ndarray]]
"""Gives the encoded rows and the windows of each chunk of one table, in turn."""


def stream_examples(
    preprocessing: Preprocessing, sources: Sequence[Source], reading: Reading
) -> Iterator[tuple[Table, Part]]:
    """Each chunk of `sources`, with an unlabelled example for each of its rows."""
    if not sources:
        raise InputError("No data was given. Pass a file, a folder or a DataFrame.")
    noted: set[str] = set()
    for origin in expand(sources, reading.notes):
        with _opened(preprocessing, origin) as (readable, windower):
            for table in preprocessing.read([readable], preprocessing.required_columns, reading):
                reading.notes.extend(_stray_texts(preprocessing, origin, table, noted))
                unlabelled = np.zeros(len(table), np.int32), np.ones(len(table), np.float32)
                yield table, Part(*windower(table), *unlabelled)


@contextmanager
def _opened(preprocessing: Preprocessing, origin: Origin) -> Iterator[tuple[Origin, Windower]]:
    if preprocessing.window == 1 or preprocessing.time is None:
        yield origin, _History(preprocessing)
        return
    # The very last row may belong in the first one's window, so the times are read first.
    with tempfile.TemporaryDirectory(prefix="jaxids-") as folder:
        if isinstance(origin, Pipe):
            copy = Path(folder, "input")
            with origin.open() as stream, copy.open("wb") as file:
                shutil.copyfileobj(stream, file)
            origin = replace(origin, location=copy)
        if _is_in_order(preprocessing, origin, preprocessing.time):
            yield origin, _History(preprocessing)
        else:
            yield origin, _on_disk(preprocessing, origin, preprocessing.time, Path(folder, "rows"))


class _History:
    """Windows over rows that come in order. It keeps each stream's last rows for the next chunk."""

    def __init__(self, preprocessing: Preprocessing) -> None:
        self._preprocessing = preprocessing
        self._last_rows: dict[str | None, np.ndarray] = {}

    def __call__(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        window, by = self._preprocessing.window, self._preprocessing.window_by
        rows = _encoded(self._preprocessing, table)
        if window == 1:
            return rows, np.arange(len(rows), dtype=np.int32)[:, None]
        hosts = as_text(np.zeros(len(rows)) if by is None else table.columns[by])
        codes, streams = np.unique(hosts.codes, return_inverse=True)
        names = np.array([*hosts.categories, None], object)[codes]
        earlier = [self._last_rows.get(name, rows[:0]) for name in names]
        streams = np.append(np.repeat(np.arange(len(names)), list(map(len, earlier))), streams)
        rows = np.concatenate([*earlier, rows])
        windows = sliding_windows(streams, None, window)
        from_the_end = np.unique(streams[::-1], return_index=True)[1]
        for name, last in zip(names, windows[::-1][from_the_end], strict=True):
            self._last_rows[name] = rows[sorted(set(last[1:].tolist()))]
        return rows, windows[-len(table) :]


def _is_in_order(preprocessing: Preprocessing, origin: Origin, time: str) -> bool:
    """Whether no time is earlier than one above it. A row without a time stays where it is."""
    latest: list[Table] = []
    for table in preprocessing.read([origin], [time], Reading()):
        table = join_tables([*latest, table])
        try:
            seconds = to_seconds(
                table.columns[time], "", preprocessing.labeller.profile, preprocessing.time_format
            )
        except InputError:
            return False  # The whole column may tell a date's form where a chunk cannot.
        timed = np.flatnonzero(~np.isnan(seconds))
        if (np.diff(seconds[timed]) < 0).any():
            return False
        latest = [table.take(timed[-1:])]
    return True


def _on_disk(preprocessing: Preprocessing, origin: Origin, time: str, path: Path) -> Windower:
    """Windows over rows in any order. The encoded rows wait in `path`, and only keys in memory."""

    def keys() -> Iterator[Table]:
        is_iso = None
        with path.open("wb") as file:
            for table in preprocessing.read([origin], preprocessing.required_columns, Reading()):
                file.write(_encoded(preprocessing, table).data)
                kept = {n: table.columns[n] for n in (time, preprocessing.window_by) if n}
                if is_iso is None:
                    is_iso = preprocessing.time_format is None and _is_iso(kept[time])
                if is_iso:  # Seconds take far less memory than text.
                    kept[time] = iso_seconds(kept[time])
                yield replace(table, columns=kept)

    whole = join_tables(keys())
    times = preprocessing.times(whole, origin.name)
    windows = preprocessing.windows(whole, np.arange(len(whole)), times)

    def windower(table: Table) -> tuple[np.ndarray, np.ndarray]:
        if table.row[-1] >= len(windows):
            raise InputError(f"{origin.name} grew while it was read. Pass a copy of it.")
        used, own = np.unique(windows[table.row], return_inverse=True)
        # Mapped for each chunk, so that the pages of earlier ones are let go.
        stored = np.memmap(path, np.float32, "r").reshape(len(windows), -1)
        return np.asarray(stored[used]), own.astype(np.int32).reshape(len(table), -1)

    return windower


def _is_iso(times: Column) -> bool:
    return bool(np.isnan(as_numbers(times)).all() and np.isfinite(iso_seconds(times)).mean() > 0.9)


def _encoded(preprocessing: Preprocessing, table: Table) -> np.ndarray:
    return preprocessing.encoder.encode(table.columns, np.arange(len(table)))


def _stray_texts(
    preprocessing: Preprocessing, origin: Origin, table: Table, noted: set[str]
) -> Iterator[str]:
    """A note for each feature that holds text which looks misread, unless it has been `noted`."""
    for encoding in preprocessing.encoder.encodings:
        name, column = encoding.feature, table.columns[encoding.feature]
        is_suspect = isinstance(column, pd.Categorical) and name not in noted
        if is_suspect and (remark := next(_misread(encoding, as_text(column)), None)):
            noted.add(name)
            yield f"{origin.name}, column {name!r}: {remark}"


def _misread(encoding: NumberEncoding | CategoryEncoding, column: pd.Categorical) -> Iterator[str]:
    if isinstance(encoding, NumberEncoding):
        for text in column.categories[np.isnan(category_numbers(column))]:
            yield f"text such as {text[:40]!r} is not a number, and counts as missing."
        return
    known = {name_key(value).rstrip("."): value for value in encoding.values}
    for text in sorted(set(column.categories.tolist()).difference(encoding.values)):
        if alike := known.get(name_key(text).rstrip(".")):
            yield f"{text!r} counts as a new category. Training spelt it {alike!r}."
