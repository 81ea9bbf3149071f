"""Read any supported table as a stream of chunks, so that memory need not follow the file."""

import codecs
import csv
import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import chain, islice
from typing import IO, Any, NamedTuple

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from jaxids.data.cells import PADDING, Column, Columns, parse_cells, text_column
from jaxids.data.layout import Layout, find_layout
from jaxids.data.names import name_key, tidy_header
from jaxids.data.settings import Decimal
from jaxids.data.sources import File, Frame, Origin, Pipe
from jaxids.data.wording import counted
from jaxids.errors import InputError

CHUNK_BYTES = 2 << 20
CHUNK_ROWS = 1 << 15
_SAMPLE_BYTES = 1 << 16
_HEAD_LINES = 1000
_JSON_START = re.compile(r'[\s\[]*\{\s*("|$)')
_JSON_LINES = 5
# RuntimeError is what zipfile raises for a password or an unknown compression.
_UNREADABLE = (
    OSError,
    EOFError,
    RuntimeError,
    UnicodeError,
    csv.Error,
    pa.ArrowException,
    zipfile.BadZipFile,
    zlib.error,
)
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


class Wanted(NamedTuple):
    """What to take from a table. Names match whatever their case and spacing."""

    parsed: Sequence[str] | None = None  # None for every column
    verbatim: Sequence[str] = ()
    rows: int = CHUNK_ROWS  # at once, from a pipe


class Chunk(NamedTuple):
    """Some rows of a table. One without rows still tells the header."""

    rows: int
    columns: Columns
    texts: dict[str, pd.Categorical]  # the verbatim columns, under the names that were asked for


class _Block(NamedTuple):
    """Rows as some format holds them. A column costs nothing until it is asked for."""

    names: Sequence[str]
    rows: int
    parsed: Callable[[str], Column]
    verbatim: Callable[[str], pa.Array]


def read_chunks(
    origin: Origin, decimal: Decimal | None, notes: list[str], wanted: Wanted
) -> Iterator[Chunk]:
    """Yield the rows of one table, a few megabytes at a time. Whatever is skipped is noted."""
    if isinstance(origin, Frame):
        yield _chunk(_frame_block(origin.frame, decimal, lambda: origin.frame), wanted)
        return
    if isinstance(origin, Pipe):
        blocks = _pipe_blocks(origin, decimal, notes, wanted.rows)
        mend = "A pipe takes UTF-8 text. Pass anything else as a file."
    else:
        blocks = _file_blocks(origin, decimal, notes)
        mend = "Replace it with a whole, readable copy."
    try:
        yield from (_chunk(block, wanted) for block in blocks)
    except _UNREADABLE as error:
        raise InputError(f"{origin.name} cannot be read ({error}). {mend}") from error


def _chunk(block: _Block, wanted: Wanted) -> Chunk:
    keys = {name: name_key(name) for name in block.names}
    parsed = set(keys.values() if wanted.parsed is None else map(name_key, wanted.parsed))
    spellings = {key: name for name, key in keys.items()}
    verbatim = {n: n if n in keys else spellings.get(name_key(n)) for n in wanted.verbatim}
    return Chunk(
        block.rows,
        {name: block.parsed(name) for name in block.names if keys[name] in parsed},
        {asked: text_column(block.verbatim(name)) for asked, name in verbatim.items() if name},
    )


def _file_blocks(file: File, decimal: Decimal | None, notes: list[str]) -> Iterator[_Block]:
    with file.open() as stream:
        if stream.read(4) == b"PAR1":
            yield from _parquet_blocks(pyarrow.parquet.ParquetFile(stream), decimal)
            return
    encoding = _encoding(file)
    with file.open() as stream:
        lines = io.TextIOWrapper(stream, encoding)
        head = _head(file, lines)
        if _is_json(head):
            yield from _json_blocks(file, _pieces(head, lines, CHUNK_ROWS), decimal)
            return
    layout = find_layout(file.name, head, decimal)
    is_only_header = layout.skipped == len(head) < _HEAD_LINES  # which Arrow may fail to skip
    with file.open() as stream:
        batches = _read_ahead(_batches(file, stream, encoding, layout, layout.skipped))
        yield from _delimited_blocks(file, () if is_only_header else batches, layout, notes)


def _pipe_blocks(
    pipe: Pipe, decimal: Decimal | None, notes: list[str], rows: int
) -> Iterator[_Block]:
    """Hand on each piece as it fills, without reading ahead, so that a live feed is answered."""
    with pipe.open() as stream:
        lines = codecs.iterdecode(stream, "utf_8")
        head = _head(pipe, lines)
        if _is_json(head):
            yield from _json_blocks(pipe, _pieces(head, lines, rows), decimal)
            return
        layout = find_layout(pipe.name, head, decimal)
        body = _whole_rows(chain(head[layout.skipped :], lines), layout)
        first = list(islice(body, 1))
        pieces = (io.BytesIO("".join(piece).encode()) for piece in _pieces(first, body, rows))
        batches = (one for piece in pieces for one in _batches(pipe, piece, "utf8", layout, 0))
        yield from _delimited_blocks(pipe, batches, layout, notes)


def _head(origin: File | Pipe, lines: Iterator[str]) -> list[str]:
    head = list(islice(lines, _HEAD_LINES))
    if not any(character.isalnum() for line in head for character in line):
        raise InputError(f"{origin.name} is empty. Remove it, or pass a file with rows.")
    return [head[0].removeprefix("\ufeff"), *head[1:]]


def _is_json(head: list[str]) -> bool:
    return any(_JSON_START.match(line) for line in head[:_JSON_LINES])


def _pieces(first: list[str], rest: Iterator[str], size: int) -> Iterator[list[str]]:
    """Lines in lists of `size`, except that those of `first` stay together."""
    piece = [*first, *islice(rest, max(size - len(first), 0))]
    while piece:
        yield piece
        piece = list(islice(rest, size))


def _whole_rows(lines: Iterator[str], layout: Layout) -> Iterator[str]:
    """Join the lines of each row in which a quoted cell holds a line break."""

    def continuing(row: list[str]) -> Iterator[str]:
        yield row[0]
        for line in lines:
            row.append(line)
            yield line

    for line in lines:
        row = [line]
        if layout.quote and layout.quote in line:
            next(csv.reader(continuing(row), delimiter=layout.separator, quotechar=layout.quote))
        yield "".join(row)


def _encoding(file: File) -> str:
    with file.open() as stream:
        blocks = iter(partial(stream.read, _SAMPLE_BYTES), b"")
        head = next(blocks, b"")
        # The first accent may come a million lines in, and only that block tells anything.
        sample = head if not head.isascii() else next((b for b in blocks if not b.isascii()), head)
        while not sample[-1:].isascii() and (rest := stream.read(4)):
            sample += rest
    match = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if match is None:
        raise InputError(f"{file.name} is not text in a known encoding. Save it as UTF-8 CSV.")
    return match.encoding


def _delimited_blocks(
    origin: File | Pipe, batches: Iterable[pa.RecordBatch], layout: Layout, notes: list[str]
) -> Iterator[_Block]:
    names = tidy_header(layout.header)
    skipped = 0

    def block(rows: pa.RecordBatch) -> _Block:
        return _Block(names, len(rows), lambda n: parse_cells(rows[n], layout.decimal), rows.column)

    if layout.decimal == ",":
        notes.append("Commas in numbers are read as decimal marks.")
    if layout.title is not None:
        notes.append(f"{origin.name}: skipped the lines above the table, from {layout.title!r}.")
    yield block(pa.record_batch({name: pa.array([], pa.string()) for name in names}))
    for batch in batches:
        rows = _data_rows(batch, layout)
        skipped += len(batch) - len(rows)
        yield block(rows)
    if skipped:
        notes.append(
            f"{origin.name}: skipped {counted(skipped, 'row')}, blank or repeating the header."
        )


def _batches(
    origin: File | Pipe, stream: IO[bytes], encoding: str, layout: Layout, skipped: int
) -> Iterator[pa.RecordBatch]:
    """Split `stream` into cells of text, after its first `skipped` lines."""
    names = tidy_header(layout.header)
    ragged: list[pyarrow.csv.InvalidRow] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        text = row.text.strip(f' \t"{layout.separator}\x1a')
        if not text or text.startswith(layout.comment):
            return "skip"
        ragged.append(row)
        return "error"

    try:
        yield from pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=skipped,
                encoding=encoding,
                block_size=CHUNK_BYTES,
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                quote_char=layout.quote or False,
                newlines_in_values=True,
                invalid_row_handler=on_ragged,
            ),
            # Arrow would fix each type from the first block, and fail on later text.
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise
        raise _ragged_error(origin, encoding, ragged[0]) from error


def _read_ahead(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Split the next block into cells while the caller parses this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


def _data_rows(batch: pa.RecordBatch, layout: Layout) -> pa.RecordBatch:
    """Leave out blank rows, and the headers that remain where files were joined."""
    suspects = np.arange(len(batch))
    for cells, name in zip(batch.columns[::-1], layout.header[::-1], strict=True):
        cells = pc.utf8_trim(cells.take(suspects).fill_null(""), PADDING)
        suspects = suspects[np.asarray(pc.is_in(cells, pa.array(["", name])))]
        if not len(suspects):
            return batch
    return batch.take(np.delete(np.arange(len(batch)), suspects))


def _ragged_error(origin: File | Pipe, encoding: str, row: pyarrow.csv.InvalidRow) -> InputError:
    start, place = row.text.splitlines()[0], origin.name
    if isinstance(origin, File):
        with origin.open() as stream:
            lines = enumerate(io.TextIOWrapper(stream, encoding), start=1)
            number = next((n for n, line in lines if line.rstrip("\n") == start), row.number)
        place += f", line {number}"
    return InputError(
        f"{place}: {counted(row.actual_columns, 'cell')} where the table has "
        f"{row.expected_columns}, in {start[:60]!r}. Mend or remove that line."
    )


def _json_blocks(
    origin: File | Pipe, pieces: Iterable[list[str]], decimal: Decimal | None
) -> Iterator[_Block]:
    def frame(piece: list[str], start: int, **options: Any) -> pd.DataFrame:
        numbered = ((n, line) for n, line in enumerate(piece, start) if line.strip())
        return pd.json_normalize([_json_record(origin, *one, **options) for one in numbered])

    start = 1
    for piece in pieces:
        as_written = partial(frame, piece, start, parse_int=str, parse_float=str)
        yield _frame_block(frame(piece, start), decimal, as_written)
        start += len(piece)


def _json_record(origin: File | Pipe, number: int, line: str, **options: Any) -> dict[str, object]:
    try:
        record = json.loads(line.removeprefix("\ufeff"), **options)
    except json.JSONDecodeError:
        record = None
    if not isinstance(record, dict):
        raise InputError(
            f"{origin.name}, line {number}: not a JSON object. Write one whole record on each line."
        )
    return record


def _parquet_blocks(file: pyarrow.parquet.ParquetFile, decimal: Decimal | None) -> Iterator[_Block]:
    for batch in chain([file.schema_arrow.empty_table()], file.iter_batches(CHUNK_ROWS)):
        to_frame = partial(batch.to_pandas, ignore_metadata=True)
        yield _frame_block(to_frame(), decimal, partial(to_frame, integer_object_nulls=True))


def _frame_block(
    frame: pd.DataFrame, decimal: Decimal | None, as_written: Callable[[], pd.DataFrame]
) -> _Block:
    """`as_written` makes the same frame, without turning 80 into 80.0 beside a missing cell."""
    names, written = tidy_header(frame.columns), cache(as_written)
    series = {name: one for name, (_, one) in zip(names, frame.items(), strict=True)}
    return _Block(
        names,
        len(frame),
        lambda name: _series_column(series[name], decimal or "."),
        lambda name: _series_text(written().iloc[:, names.index(name)]),
    )


def _series_column(series: pd.Series, decimal: Decimal) -> Column:
    if series.dtype.kind == "m":
        series = series.dt.total_seconds()
    if series.dtype.kind in "iuf":
        return parse_cells(pa.array(series.to_numpy(np.float64, na_value=np.nan)))
    return parse_cells(_series_text(series), decimal)


def _series_text(series: pd.Series) -> pa.Array:
    return pa.table({"cells": series.astype("str")})["cells"].combine_chunks()
