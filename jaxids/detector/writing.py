"""Write chunks of predictions as they come: CSV, JSON Lines or Parquet."""

import csv
import itertools
import json
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from jaxids.spreadsheets import as_cell
from jaxids.terminal import printable


def write_csv(chunks: Iterator[pd.DataFrame], stream: IO[bytes]) -> None:
    """Text stays text in a spreadsheet, and on a terminal."""
    safe = (lambda text: printable(as_cell(text))) if stream.isatty() else as_cell

    def cells(column: pd.Series) -> np.ndarray:
        if column.dtype.kind == "f":
            return _digits(column).to_numpy(zero_copy_only=False)
        codes, texts = column.factorize()
        return np.array([*map(safe, texts), ""], object)[codes]

    for number, chunk in enumerate(chunks):
        # The writer quotes a cell's carriage return only if its own lines end with one.
        lines: list[str] = []
        writer = csv.writer(SimpleNamespace(write=lines.append))
        if number == 0:
            writer.writerow(map(safe, chunk.columns))
        writer.writerows(zip(*(cells(column) for _, column in chunk.items()), strict=True))
        _send("".join(line.removesuffix("\r\n") + "\n" for line in lines), stream)


def write_jsonl(chunks: Iterator[pd.DataFrame], stream: IO[bytes]) -> None:
    def values(column: pd.Series) -> list[object]:
        if column.dtype.kind == "f":
            return _digits(column).cast(pa.float64()).to_numpy().tolist()
        return column.to_numpy(object, na_value=None).tolist()

    for chunk in chunks:
        names = list(chunk.columns)
        rows = zip(*(values(column) for _, column in chunk.items()), strict=True)
        lines = (json.dumps(dict(zip(names, row, strict=True))) + "\n" for row in rows)
        _send("".join(lines), stream)


def write_parquet(chunks: Iterator[pd.DataFrame], stream: IO[bytes]) -> None:
    tables = (pa.Table.from_pandas(chunk, preserve_index=False) for chunk in chunks)
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(stream, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


WRITERS: dict[str, Callable[[Iterator[pd.DataFrame], IO[bytes]], None]] = {
    "csv": write_csv,
    "jsonl": write_jsonl,
    "parquet": write_parquet,
}


def _digits(column: pd.Series) -> pa.Array:
    """The fewest digits that give each float32 back."""
    return pa.array(column.to_numpy()).cast(pa.string())


def _send(text: str, stream: IO[bytes]) -> None:
    stream.write(text.encode())
    stream.flush()
