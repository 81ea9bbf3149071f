"""`trials.csv`. Checkpoints hold the trials, so this file is only a view of them."""

import csv
import io
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxids.files import replacing
from jaxids.spreadsheets import as_cell

Trial = dict[str, Any]

LEADING_COLUMNS = ("stage", "generation", "status", "fitness")
OUTCOME_COLUMNS = (
    *LEADING_COLUMNS,
    "loss",
    "accuracy",
    "macro_f1",
    "false_positive_rate",
    "trained",
)
"""Every column that is not one of a candidate's own values."""


class TrialsFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        # As this process left the file.
        self._columns: list[str] = []
        self._counts: dict[str, int] = {}
        self._size = -1

    def write(self, trials: Mapping[str, Sequence[Trial]]) -> None:
        """Bring the file up to date. Trials once written must not have changed.

        New rows are appended. Only a new column, a new process or a file that someone else has
        touched costs a whole rewrite, which also mends a row that a kill cut short.
        """
        counts = {stage: len(rows) for stage, rows in trials.items() if rows}
        new = _rows({stage: rows[self._counts.get(stage, 0) :] for stage, rows in trials.items()})
        if self._has_only_grown(counts) and set().union(*new) <= set(self._columns):
            self._append(new)
        else:
            self._rewrite(_rows(trials))
        self._counts, self._size = counts, self._path.stat().st_size

    def _has_only_grown(self, counts: dict[str, int]) -> bool:
        if not self._counts or not self._path.exists() or self._path.stat().st_size != self._size:
            return False
        *closed, (stage, count) = self._counts.items()
        return list(counts.items())[: len(closed)] == closed and counts.get(stage, 0) >= count

    def _append(self, rows: list[Trial]) -> None:
        try:
            with self._path.open("ab") as file:
                file.write(_as_csv(self._columns, rows))
        except OSError:
            os.truncate(self._path, self._size)
            raise

    def _rewrite(self, rows: list[Trial]) -> None:
        columns = list(dict.fromkeys((*LEADING_COLUMNS, *(name for row in rows for name in row))))
        with replacing(self._path) as path:
            path.write_bytes(_as_csv(columns, [{name: name for name in columns}, *rows]))
        self._columns = columns


def _rows(trials: Mapping[str, Sequence[Trial]]) -> list[Trial]:
    return [{"stage": stage, **row} for stage, rows in trials.items() for row in rows]


def _as_csv(columns: Sequence[str], rows: Iterable[Trial]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(
        [as_cell(cell) if isinstance(cell, str) else cell for cell in map(row.get, columns)]
        for row in rows
    )
    return text.getvalue().encode()
