"""The way in: `prepare` turns sources into the encoded parts that a search uses."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from jaxids.data.cells import hash_rows, text_column
from jaxids.data.encoding import Encoder
from jaxids.data.findings import findings, obstacle
from jaxids.data.inventory import Entry
from jaxids.data.parts import Part, smote
from jaxids.data.preprocessing import Preprocessing
from jaxids.data.settings import DataSettings
from jaxids.data.sizes import check_encoded, explaining_full_memory
from jaxids.data.sources import Source
from jaxids.data.splits import PART_NAMES, TEST, TRAIN, VALIDATION
from jaxids.data.survey import Rows, Survey, survey
from jaxids.errors import InputError

__all__ = ["Dataset", "Part", "Source", "prepare"]


@dataclass(frozen=True)
class _Provenance:
    """Where one table's rows came from and went to, kept after its cells are freed."""

    names: list[str]
    row_counts: list[int]
    source: np.ndarray
    row: np.ndarray
    parts: np.ndarray
    test_examples: np.ndarray

    @classmethod
    def of(cls, rows: Rows) -> "_Provenance":
        table, scan = rows.loaded.table, rows.loaded.scan
        names = [origin.name for origin in scan.origins]
        return cls(names, scan.row_counts, table.source, table.row, rows.parts, rows.of(TEST))

    def frame(self) -> pd.DataFrame:
        starts = np.cumsum([0, *self.row_counts])
        source = np.repeat(np.arange(len(self.names)), self.row_counts)
        parts = np.full(len(source), len(PART_NAMES), np.int8)
        parts[starts[self.source] + self.row] = self.parts
        return pd.DataFrame(
            {
                "source": text_column(self.names)[source],
                "row": np.arange(len(source)) - starts[source],
                "part": pd.Categorical.from_codes(parts, [*PART_NAMES, "unused"]),
            }
        )


@dataclass(frozen=True)
class Dataset:
    """Encoded training, validation and test parts, and how they were made."""

    name: str
    synthetic: bool
    benign: int | None
    train: Part
    validation: Part
    test: Part
    # Training and validation pairs that together cover the rows outside the test part.
    folds: tuple[tuple[Part, Part], ...]
    preprocessing: Preprocessing
    notes: tuple[str, ...]
    fingerprint: str
    inventory: tuple[Entry, ...]
    _provenance: tuple[_Provenance, ...] = field(repr=False)

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes that the network outputs."""
        return self.preprocessing.classes

    @property
    def unseen_classes(self) -> tuple[str, ...]:
        """Classes only in the test rows. Their label ids continue after `classes`."""
        return self.preprocessing.unseen_classes

    @property
    def window(self) -> int:
        return self.preprocessing.window

    @property
    def encoder(self) -> Encoder:
        return self.preprocessing.encoder

    def split_table(self) -> pd.DataFrame:
        """`source`, `row` (from 0) and `part` of every row read; `unused` if it was left out."""
        frame = pd.concat([table.frame() for table in self._provenance], ignore_index=True)
        return frame.astype({"source": "category"})

    def test_origin(self) -> pd.DataFrame:
        """`source` and `row` of each test example."""
        table = self._provenance[-1]
        rows = table.test_examples
        return pd.DataFrame(
            {
                "source": text_column(table.names)[table.source[rows]],
                "row": table.row[rows].astype(np.int64),
            }
        )


@explaining_full_memory()
def prepare(
    sources: Sequence[Source],
    settings: DataSettings,
    *,
    test: Sequence[Source] = (),
    seed: int = 0,
    default_window: int = 1,
) -> Dataset:
    """Read, audit, split and encode. The same inputs and seed give the same arrays.

    `default_window` applies where `settings.window` is None, unless the order of the rows would
    reveal their labels.
    """
    found = survey(sources, settings, test=test, seed=seed, default_window=default_window)
    if reason := obstacle(found):
        raise InputError(f"{found.name}: {reason}")
    notes = findings(found)
    preprocessing = _fit(found, settings)
    examples = sum(int(np.count_nonzero(r.copies)) for r in (found.main, found.given_test) if r)
    copies = 1 + (settings.folds or 0)
    check_encoded(found.name, copies * examples, len(preprocessing.encoder.names), found.window)
    builder = _PartBuilder(found, preprocessing, settings, seed)
    return Dataset(
        name=found.name,
        synthetic=found.synthetic,
        benign=found.benign,
        train=builder.training(found.main.of(TRAIN)),
        validation=builder.scoring(found.main, found.main.of(VALIDATION)),
        test=builder.scoring(found.test, found.test.of(TEST)),
        folds=() if settings.folds is None else builder.folds(settings.folds),
        preprocessing=preprocessing,
        notes=notes,
        fingerprint=_fingerprint(found),
        inventory=tuple(_inventory(found)),
        _provenance=tuple(_Provenance.of(rows) for rows in (found.main, found.given_test) if rows),
    )


def _fit(found: Survey, settings: DataSettings) -> Preprocessing:
    loaded, roles = found.main.loaded, found.roles
    features = {name: loaded.table.columns[name] for name in roles.features}
    preprocessing = Preprocessing(
        labeller=loaded.labeller,
        encoder=Encoder.fit(
            features, found.main.of(TRAIN), settings, roles.categorical, found.grid
        ),
        classes=found.classes,
        unseen_classes=found.unseen_classes,
        window=found.window,
        window_by=roles.window_by,
        time=None if found.times is None else roles.time,
        time_format=settings.time_format,
        decimal=settings.decimal,
    )
    if found.given_test:
        found.given_test.loaded.scan.require(preprocessing.required_columns, "windows are built by")
    return preprocessing


@dataclass(frozen=True)
class _PartBuilder:
    found: Survey
    preprocessing: Preprocessing
    settings: DataSettings
    seed: int

    def scoring(self, rows: Rows, chosen: np.ndarray) -> Part:
        """A part in which every example counts once."""
        table, name = rows.loaded.table, rows.loaded.scan.origins[0].name
        times = (
            self.found.times if rows is self.found.main else self.preprocessing.times(table, name)
        )
        return Part(
            self.preprocessing.encoder.encode(table.columns, chosen),
            self.preprocessing.windows(table, chosen, times),
            rows.labels[chosen],
            np.ones(len(chosen), np.float32),
        )

    def training(self, chosen: np.ndarray) -> Part:
        """A part with repeats as weights, and SMOTE's examples if they were asked for."""
        main = self.found.main
        weights = np.minimum(main.copies[chosen], self.settings.max_repeat_weight)
        part = self.scoring(main, chosen)._replace(weights=weights.astype(np.float32))
        return part if self.settings.smote is None else smote(part, self.settings.smote, self.seed)

    def folds(self, count: int) -> tuple[tuple[Part, Part], ...]:
        main = self.found.main
        rows = np.union1d(main.of(TRAIN), main.of(VALIDATION))
        fold = self.found.splitter.lineup(rows).folds(count)
        if (filled := len(np.unique(fold))) < count:
            raise InputError(
                f"{self.found.name}: the rows fill only {filled} folds. Lower data.folds."
            )
        return tuple(
            (self.training(rows[fold != k]), self.scoring(main, rows[fold == k]))
            for k in range(count)
        )


def _fingerprint(found: Survey) -> str:
    digest = hashlib.sha256(
        repr((found.roles.features, found.classes, found.unseen_classes)).encode()
    )
    for rows in filter(None, (found.main, found.given_test)):
        for array in (rows.hashes, rows.labels, rows.parts):
            digest.update(np.ascontiguousarray(array).data)
    if found.times is not None:  # they order the windows
        digest.update(np.ascontiguousarray(found.times).data)
    return digest.hexdigest()


def _inventory(found: Survey) -> Iterator[Entry]:
    for rows in filter(None, (found.main, found.given_test)):
        table, scan = rows.loaded.table, rows.loaded.scan
        assert table.labels is not None
        roles = (found.roles.time, found.roles.group, found.roles.window_by)
        others = [table.columns[name] for name in roles if name in table.columns]
        hashes = rows.hashes ^ hash_rows([table.labels, *others], len(table))
        by_source = np.split(hashes, np.searchsorted(table.source, range(1, len(scan.origins))))
        for source, origin in enumerate(scan.origins):
            yield Entry(
                name=origin.name,
                is_test=rows is found.given_test,
                rows=scan.row_counts[source],
                columns=sorted(scan.headers[source]),
                digest=hashlib.sha256(by_source[source].tobytes()).hexdigest()[:16],
            )
