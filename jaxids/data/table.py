"""The rows of several sources as one table that remembers where each row came from."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from jaxids.data.cells import ColumnBuilder, Columns, as_text, take
from jaxids.data.names import name_key
from jaxids.data.readers import Chunk, Wanted, read_chunks
from jaxids.data.settings import Decimal
from jaxids.data.sources import Origin
from jaxids.errors import InputError


@dataclass(frozen=True)
class Table:
    """Row i is data row `row[i]` of origin `source[i]`, both counted from 0."""

    columns: Columns
    source: np.ndarray
    row: np.ndarray
    labels: pd.Categorical | None = None
    texts: dict[str, pd.Categorical] = field(default_factory=dict)  # unparsed, to be passed on

    def __len__(self) -> int:
        return len(self.row)

    def take(self, rows: np.ndarray) -> "Table":
        """A table of the given rows."""
        return Table(
            {name: take(column, rows) for name, column in self.columns.items()},
            self.source[rows],
            self.row[rows],
            None if self.labels is None else take(self.labels, rows),
            {name: as_text(take(text, rows)) for name, text in self.texts.items()},
        )


def join_tables(tables: Iterable[Table]) -> Table:
    """Stack tables one at a time. A column that some lack is missing there."""
    columns: defaultdict[str, ColumnBuilder] = defaultdict(ColumnBuilder)
    source, row, labels = ColumnBuilder(), ColumnBuilder(), ColumnBuilder()
    labelled = False
    for table in tables:
        for name, piece in table.columns.items():
            columns[name].pad(row.rows)
            columns[name].append(piece)
        source.append(table.source)
        row.append(table.row)
        if table.labels is not None:
            labels.append(table.labels)
            labelled = True
    for column in columns.values():
        column.pad(row.rows)
    return Table(
        {name: column.build() for name, column in columns.items()},
        source.build(),
        row.build(),
        as_text(labels.build()) if labelled else None,
    )


@dataclass
class Scan:
    """One pass over some origins. It records what each held as the chunks go by."""

    origins: Sequence[Origin]
    decimal: Decimal | None
    notes: list[str]
    # Columns take these spellings, or else the first that the scan meets.
    known_names: Iterable[str] = ()
    wanted: Wanted = field(default_factory=Wanted)
    may_be_empty: bool = False
    row_counts: list[int] = field(default_factory=list)
    headers: list[set[str]] = field(default_factory=list)

    def __iter__(self) -> Iterator[Table]:
        spellings = {name_key(name): name for name in self.known_names}
        for source, origin in enumerate(self.origins):
            self.row_counts.append(0)
            self.headers.append(set())
            for chunk in read_chunks(origin, self.decimal, self.notes, self.wanted):
                if table := self._number(chunk, _respell(chunk.columns, spellings), source):
                    yield table
            if not (self.row_counts[source] or self.may_be_empty):
                raise InputError(
                    f"{origin.name} has no rows. Remove it, or pass a table with rows."
                )

    def require(self, names: Iterable[str], purpose: str) -> None:
        """Fail unless every origin that the scan has reached had these columns."""
        for name in names:
            for origin, header in zip(self.origins, self.headers, strict=False):
                if name not in header:
                    raise InputError(
                        f"{origin.name} has no column {name!r}, which {purpose}. Add it."
                    )

    def _number(self, chunk: Chunk, columns: Columns, source: int) -> Table:
        start = self.row_counts[source]
        self.row_counts[source] += chunk.rows
        self.headers[source].update(columns, chunk.texts)
        rows = np.arange(start, start + chunk.rows)
        return Table(
            columns, np.full(chunk.rows, source, np.int32), rows.astype(np.int32), None, chunk.texts
        )


def _respell(chunk: Columns, spellings: dict[str, str]) -> Columns:
    columns: Columns = {}
    for name, column in chunk.items():
        known = spellings.setdefault(name_key(name), name)
        columns[name if known in chunk or known in columns else known] = column
    return columns
