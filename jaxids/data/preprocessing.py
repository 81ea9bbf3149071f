"""Everything between raw rows and a network's input, in a form that a detector can save."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from jaxids.data.cells import as_text
from jaxids.data.encoding import Encoder
from jaxids.data.labels import Labeller, label_ids, rename
from jaxids.data.names import name_key
from jaxids.data.parts import Part, sliding_windows
from jaxids.data.readers import CHUNK_ROWS, Wanted
from jaxids.data.settings import Decimal
from jaxids.data.sources import PAIR_LABEL, Origin, Source, expand
from jaxids.data.table import Scan, Table, join_tables
from jaxids.data.times import fill_times, to_seconds
from jaxids.errors import InputError


@dataclass(frozen=True)
class Reading:
    """What to read besides the features, and how."""

    labelled: bool = False
    carry: Sequence[str] = ()
    chunk_rows: int = CHUNK_ROWS
    notes: list[str] = field(default_factory=list)


class Preprocessing(BaseModel):
    """How the training rows were read, labelled, encoded and windowed."""

    model_config = ConfigDict(frozen=True)

    labeller: Labeller
    encoder: Encoder
    classes: tuple[str, ...]
    unseen_classes: tuple[str, ...]
    window: int
    window_by: str | None
    time: str | None
    time_format: str | None
    decimal: Decimal | None

    def to_json(self) -> str:
        return self.model_dump_json()

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls.model_validate_json(text)

    @property
    def required_columns(self) -> list[str]:
        """The features, and the columns that windows are built by."""
        ordering = (self.time, self.window_by) if self.window > 1 else ()
        return [*self.encoder.features, *filter(None, ordering)]

    def apply(self, sources: Sequence[Source], labelled: bool = False) -> Part:
        """One example for each row of `sources`, in order.

        With `labelled`, classes that training never saw get ids from `len(classes)` up.
        Without it, the labels are zeros.
        """
        origins = expand(sources, [])
        table = join_tables(self.read(origins, self.required_columns, Reading(labelled)))
        rows = np.arange(len(table))
        return Part(
            self.encoder.encode(table.columns, rows),
            self.windows(table, rows, self.times(table, origins[0].name)),
            np.zeros(len(table), np.int32) if table.labels is None else self.ids(table.labels)[0],
            np.ones(len(table), np.float32),
        )

    def read(
        self, origins: Sequence[Origin], names: Sequence[str], reading: Reading
    ) -> Iterator[Table]:
        """The columns `names` of `origins`, a chunk at a time. A missing one is found at once."""
        labels = (*self.labeller.columns, PAIR_LABEL, "class", "label") if reading.labelled else ()
        wanted = Wanted([*names, *labels], reading.carry, reading.chunk_rows)
        known = [*names, *self.labeller.columns]
        scan = Scan(origins, self.decimal, reading.notes, known, wanted, not reading.labelled)

        def require_columns() -> None:
            scan.require(names, "the detector needs")
            scan.require(reading.carry, "was to be carried to the output")

        for table in scan:
            require_columns()
            if reading.labelled:
                table = replace(table, labels=self._labels(table, origins[table.source[0]]))
            # A key of JSON Lines may be absent from every record of a chunk.
            absent = np.full(len(table), np.nan, np.float32)
            table = replace(
                table,
                columns={name: table.columns.get(name, absent) for name in names},
                texts={name: as_text(table.texts.get(name, absent)) for name in reading.carry},
            )
            for start in range(0, len(table), reading.chunk_rows):
                rows = np.arange(start, min(start + reading.chunk_rows, len(table)))
                yield table if len(rows) == len(table) else table.take(rows)
        require_columns()

    def ids(self, labels: pd.Categorical) -> tuple[np.ndarray, list[str]]:
        """Each label's id, and the names of the ids from `len(classes)` up."""
        names: dict[str, str] = {}
        for name in (*self.classes, *self.unseen_classes, *sorted(labels.dropna().unique())):
            names.setdefault(name_key(name), name)
        return label_ids(labels, list(names)), list(names.values())[len(self.classes) :]

    def times(self, table: Table, name: str) -> np.ndarray | None:
        """The time of each row, if windows depend on it. `name` names the table in messages."""
        if self.time is None or self.window == 1:
            return None
        place = f"{name}, column {self.time!r}"
        seconds = to_seconds(
            table.columns[self.time], place, self.labeller.profile, self.time_format
        )
        return fill_times(seconds, table.source)

    def windows(self, table: Table, rows: np.ndarray, times: np.ndarray | None) -> np.ndarray:
        """Windows among the given rows of `table`, as positions in `rows`."""
        streams = table.source[rows].astype(np.int64)
        if self.window_by is not None and self.window > 1:
            hosts, distinct = pd.factorize(
                table.columns[self.window_by][rows], use_na_sentinel=False
            )
            streams = streams * len(distinct) + hosts
        return sliding_windows(streams, None if times is None else times[rows], self.window)

    def _labels(self, chunk: Table, origin: Origin) -> pd.Categorical:
        labels = self.labeller.labels(chunk.columns, origin, len(chunk))
        if (missing := labels.isna()).any():
            raise InputError(
                f"{origin.name}, data row {chunk.row[missing][0] + 1}: no label. "
                "Label or remove the row."
            )
        return rename(labels, self.labeller.class_of)
