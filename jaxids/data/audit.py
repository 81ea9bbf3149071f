"""The leak audit of columns: which of them are not features, judged by content first."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from jaxids.data.cells import Column, Columns, as_numbers, spread, take
from jaxids.data.labels import TARGET_NAMES, names_traffic
from jaxids.data.names import words
from jaxids.data.patterns import explained, looks_serial, neighbour_agreement, sample_rows
from jaxids.data.profiles.profile import ADDRESS, IDENTIFIER, PORT, ROW_NUMBER, TARGET, TIME
from jaxids.data.times import CLOCK, DATE, unix_share

_HEAD_ROWS = 5000
# With fewer rows than this, a pattern may well be chance.
_MIN_ROWS = 20
_MAX_CLASSES = 100
_ADDRESS = (
    r"(?i)(?:^|[^\d./])(?:\d{1,3}\.){3}\d{1,3}(?:$|[^\d.])|^(?:[0-9a-f]{2}[:-]){5}[0-9a-f]{2}$"
    r"|^[0-9a-f:]*::[0-9a-f:]*$|^(?:[0-9a-f]{1,4}:){7}[0-9a-f]{1,4}$"
)
_INDEX_NAME = re.compile(r"unnamed \d+|index|index level \d+|idx|id|no|row( (id|no|num|number))?")
_ADDRESS_NAME = re.compile(
    r"(ipv4 )?(src|dst|source|dest|destination) ?(ip|addr|address|mac)|[sd]addr"
)
_TARGET_NAME = re.compile(
    r"(?!.*flow)(.* )?labels?( .*)?|(is )?(attack|malicious)( (type|cat|category|name))?"
)
_SOURCE_PORT_NAME = re.compile(r"(.* )?((src|source) ?port|sport|orig p)")


@dataclass(frozen=True)
class Suspect:
    """A column under audit. Tests look at a sample first, and at every row only to confirm."""

    name: str
    column: Column
    # Where each row stood in its file, before any were left out.
    positions: np.ndarray
    labels: np.ndarray
    benign: int | None
    sample_rows: np.ndarray

    @cached_property
    def phrase(self) -> str:
        return " ".join(words(self.name))

    @cached_property
    def sample(self) -> Column:
        return take(self.column, self.sample_rows)

    @cached_property
    def sample_labels(self) -> np.ndarray:
        return self.labels[self.sample_rows]

    @cached_property
    def numbers(self) -> np.ndarray:
        return as_numbers(self.sample).astype(np.float64)

    @cached_property
    def distinct(self) -> int:
        return len(pd.unique(self.sample))

    @cached_property
    def is_whole(self) -> bool:
        return bool(
            (self.numbers == np.floor(self.numbers)).all() and np.isfinite(self.numbers).all()
        )

    def text_share(self, pattern: str) -> float:
        """The share of the text cells that match. Numbers, often 0 for absent, do not count."""
        if isinstance(self.sample, np.ndarray):
            return 0.0
        texts = np.isnan(self.numbers) & ~self.sample.isna()
        if not texts.any() or len(np.unique(self.numbers[~np.isnan(self.numbers)])) > max(
            10, texts.sum()
        ):
            return 0.0
        matches = np.asarray(self.sample.categories.str.contains(pattern))
        return float(spread(self.sample, matches, False)[texts].mean())


def audit_columns(
    columns: Columns, positions: np.ndarray, labels: np.ndarray, benign: int | None
) -> dict[str, str]:
    """The columns that are clearly not features, each with the reason."""
    rows = sample_rows(labels)
    suspects = [
        Suspect(name, column, positions, labels, benign, rows) for name, column in columns.items()
    ]
    found = {}
    for suspect in suspects:
        if reason := next((reason for reason, test in _TESTS if test(suspect)), None):
            found[suspect.name] = reason
    clocks = [
        np.nanmax(s.numbers)
        for s in suspects
        if found.get(s.name) == TIME and unix_share(s.numbers)
    ]
    return found | {s.name: TIME for s in suspects if _is_variance_of_time(s, clocks)}


def _is_address(suspect: Suspect) -> bool:
    return bool(_ADDRESS_NAME.fullmatch(suspect.phrase)) or suspect.text_share(_ADDRESS) > 0.5


def _is_source_port(suspect: Suspect) -> bool:
    return bool(_SOURCE_PORT_NAME.fullmatch(suspect.phrase))


def _is_time(suspect: Suspect) -> bool:
    if suspect.phrase in ("timestamp", "time stamp", "ts", "datetime", "date"):
        return True
    return suspect.text_share(f"{DATE}|{CLOCK}") > 0.5 or unix_share(suspect.numbers) >= 0.005


def _is_variance_of_time(suspect: Suspect, clocks: Sequence[float]) -> bool:
    """A running variance over a Unix time t and small gaps peaks at t squared over four."""
    return any(
        np.isclose(np.fmax.reduce(suspect.numbers), clock**2 / 4, rtol=0.02) for clock in clocks
    )


def _is_row_number(suspect: Suspect) -> bool:
    rows = len(suspect.numbers)
    if not suspect.is_whole or suspect.distinct < 2:
        return False
    if _INDEX_NAME.fullmatch(suspect.phrase):
        return True
    if suspect.distinct < _MIN_ROWS:
        return False
    steps = np.diff(as_numbers(suspect.column[:_HEAD_ROWS]).astype(np.float64))
    in_step = steps == np.diff(suspect.positions[:_HEAD_ROWS])
    if in_step.mean() > (0.5 if suspect.distinct > rows / 2 else 0.9):
        return True  # It counts, even if it starts again in each file.
    if suspect.distinct < rows:
        return False
    numbers = np.sort(as_numbers(suspect.column).astype(np.float64))
    if (np.diff(numbers) == 0).any():
        return False
    if np.ptp(numbers) < 2 * len(numbers):
        return True  # The rows were shuffled after they were numbered.
    # Rows sampled after they were numbered follow the file's order, or its blocks of classes.
    by_number = suspect.sample_labels[np.argsort(suspect.numbers)]
    in_order = (steps > 0).all() or neighbour_agreement(by_number) > 0.9
    return bool(in_order) and looks_serial(suspect.numbers)


def _is_identifier(suspect: Suspect) -> bool:
    rows = len(suspect.numbers)
    if rows < _MIN_ROWS or suspect.distinct <= 0.9 * rows:
        return False
    is_text = np.isnan(suspect.numbers).mean() > 0.5
    return bool(is_text or (suspect.is_whole and suspect.phrase.endswith(" id")))


def _is_named_target(suspect: Suspect) -> bool:
    """Its name or its values say so. A name such as `class` or `y` also has to fit the label."""
    if suspect.distinct > _MAX_CLASSES:
        return False
    if _TARGET_NAME.fullmatch(suspect.phrase) or names_traffic(suspect.sample):
        return True
    if suspect.phrase not in (*TARGET_NAMES, "category", "subcategory"):
        return False
    values, _ = pd.factorize(suspect.sample, use_na_sentinel=False)
    labels = suspect.sample_labels
    return max(explained(labels, by=values), explained(values, by=labels)) > 0.5


def _is_hidden_target(suspect: Suspect) -> bool:
    rows = len(suspect.numbers)
    if rows < _MIN_ROWS or not 2 <= suspect.distinct <= min(_MAX_CLASSES, rows / 4):
        return False
    is_code = (
        isinstance(suspect.sample, pd.Categorical)
        or suspect.distinct == 2
        or (suspect.is_whole and np.ptp(suspect.numbers) < 2 * suspect.distinct)
    )
    views = (suspect.sample, suspect.sample_labels), (suspect.column, suspect.labels)
    return all(_mirrors_label(cells, labels, suspect.benign, is_code) for cells, labels in views)


def _mirrors_label(column: Column, labels: np.ndarray, benign: int | None, is_code: bool) -> bool:
    """Whether the column restates the label with no exception, as no measurement does."""
    values, _ = pd.factorize(column, use_na_sentinel=False)
    shape = (values.max() + 1, labels.max() + 1)
    meets = (
        np.bincount(values * shape[1] + labels, minlength=shape[0] * shape[1]).reshape(shape) > 0
    )
    if meets.any(axis=0).sum() < 2:
        return False
    coarser, finer = (meets.sum(axis=0) <= 1).all(), (meets.sum(axis=1) <= 1).all()
    if coarser and finer:
        return True
    if benign is None or not meets[:, benign].any():
        return is_code and bool(coarser or (finer and (meets.sum(axis=0) == 1).any()))
    # Every target has one value for benign rows, which no attack shares.
    return is_code and meets[meets[:, benign]].sum() == 1


_TESTS: tuple[tuple[str, Callable[[Suspect], bool]], ...] = (
    (ADDRESS, _is_address),
    (PORT, _is_source_port),
    (TIME, _is_time),
    (ROW_NUMBER, _is_row_number),
    (TARGET, _is_named_target),
    (TARGET, _is_hidden_target),
    (IDENTIFIER, _is_identifier),
)
