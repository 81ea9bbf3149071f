"""What a run's files say, read without a lock and without importing anything that they name."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from jaxids.data.sources import DEMO
from jaxids.errors import InputError
from jaxids.files import read_versioned
from jaxids.runs.folder import Manifest, RunFolder
from jaxids.runs.trials import LEADING_COLUMNS


@dataclass(frozen=True)
class Record:
    folder: RunFolder
    manifest: Manifest
    trials: dict[str, pd.DataFrame]  # by stage, with only that stage's columns
    parts: dict[str, int]  # how many source rows went to each
    result: dict[str, Any] | None  # None until the run has finished

    @property
    def synthetic(self) -> bool:
        return self.result["synthetic"] if self.result else DEMO in (self.manifest.data or ())

    @property
    def title(self) -> str:
        if self.result:
            return self.result["data"]
        return ", ".join(Path(name).name for name in self.manifest.data or ["Data in memory"])


def read_record(path: Path) -> Record:
    folder = RunFolder(path.absolute())
    folder.require_run()
    manifest = folder.read_manifest()
    # A run that is being extended still holds the result of its earlier self.
    result = read_versioned(folder.result) if manifest.finished else None
    trials = _trials(folder.trials) if folder.trials.exists() else {}
    parts = _parts(folder.split) if folder.split.exists() else {}
    return Record(folder, manifest, trials, parts, result)


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in which a table cannot be parsed, or lacks a column."""
    try:
        yield
    except (pa.ArrowException, KeyError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{path} is damaged ({reason}). Restore it from a copy.") from None


def _trials(path: Path) -> dict[str, pd.DataFrame]:
    options = pyarrow.csv.ConvertOptions(
        column_types={"generation": pa.int64(), "fitness": pa.float64()},
        null_values=[""],  # a choice may be named "null"
        strings_can_be_null=True,
    )
    # The last row may be half written. Every other file of a run is replaced in one step.
    text = path.read_bytes()
    whole_rows = pa.py_buffer(text)[: text.rfind(b"\n") + 1]
    with reading(path):
        trials = pyarrow.csv.read_csv(whole_rows, convert_options=options).to_pandas()
        always = trials[list(LEADING_COLUMNS)].columns
        return {
            stage: rows.loc[:, rows.notna().any() | rows.columns.isin(always)]
            for stage, rows in trials.groupby("stage", sort=False)
        }


def _parts(path: Path) -> dict[str, int]:
    with reading(path):
        counts = pd.read_parquet(path, columns=["part"])["part"].value_counts(sort=False)
    return {part: int(count) for part, count in counts.items() if count}
