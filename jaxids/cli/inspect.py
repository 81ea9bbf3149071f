"""`jaxids inspect`: what the reader understood, what would leak, and the split to come."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from rich.console import Console
from rich.table import Table

from jaxids.data.cells import Column, as_numbers, take
from jaxids.data.encoding import is_numeric
from jaxids.data.findings import findings, obstacle
from jaxids.data.settings import DataSettings
from jaxids.data.sources import Source
from jaxids.data.splits import PART_NAMES, TEST, TRAIN, VALIDATION
from jaxids.data.survey import Survey, survey
from jaxids.data.wording import counted
from jaxids.terminal import plain, table

_SPLITS = {
    "stratified": "stratified over distinct rows",
    "chronological": "chronological within each class",
    "strictly-chronological": "strictly chronological",
    "group": "by group",
    "random": "random within each class",
}


def show_inspection(
    sources: Sequence[Source],
    settings: DataSettings,
    *,
    test: Sequence[Source] = (),
    seed: int = 0,
    default_window: int = 1,
) -> None:
    """Print the survey that a search with the same options would start from."""
    with Console(stderr=True).status("Reading"):
        found = survey(sources, settings, test=test, seed=seed, default_window=default_window)
    console = Console()
    for line in _summary(found):
        console.print(plain(line), soft_wrap=True)
    console.print("", _classes_table(found), "", _columns_table(found), "")
    console.print("Audit", style="bold")
    for note in findings(found) or ("Nothing to report.",):
        console.print(plain(f"- {note}"), soft_wrap=True)
    if reason := obstacle(found):
        console.print(plain(f"A search cannot start. {reason}"), style="yellow", soft_wrap=True)


def _summary(found: Survey) -> list[str]:
    loaded, roles = found.main.loaded, found.roles
    rows = counted(sum(loaded.scan.row_counts), "row")
    if found.given_test:
        rows += f" and {counted(sum(found.given_test.loaded.scan.row_counts), 'test row')}"
    classes = len(found.classes) + len(found.unseen_classes)
    benign = "unknown" if found.benign is None else found.classes[found.benign]
    basis = roles.group or (roles.time if found.splitter.kind.endswith("chronological") else None)
    split = _SPLITS[found.splitter.kind] + (f" ({basis})" if basis else "")
    if found.given_test:
        split += ", with the test rows as given"
    label = "/".join(loaded.labeller.columns)
    return [
        found.name,
        f"{rows}, {counted(len(roles.features), 'feature')}, {counted(classes, 'class')}",
        f"Label: {label}. Task: {loaded.labeller.task}. Benign: {benign}",
        f"Split: {split}. Window: {found.window}",
    ]


def _classes_table(found: Survey) -> Table:
    names, main, test = (*found.classes, *found.unseen_classes), found.main, found.test
    labels = (
        main.labels,
        main.labels[main.of(TRAIN)],
        main.labels[main.of(VALIDATION)],
        test.labels[test.of(TEST)],
    )
    counts = np.stack([np.bincount(some, minlength=len(names)) for some in labels], axis=1)
    lines = zip((*names, "(all)"), (*counts, counts.sum(axis=0)), strict=True)
    rows = [(name, *(f"{count:,}" for count in line)) for name, line in lines]
    return table(("class", "rows", *PART_NAMES), range(1, 5), rows)


def _columns_table(found: Survey) -> Table:
    loaded, train = found.main.loaded, found.main.of(TRAIN)
    rows = []
    for name, column in loaded.table.columns.items():
        use = "label" if name in loaded.labeller.columns else found.roles.dropped.get(name)
        numeric = name not in found.roles.categorical and is_numeric(take(column, train))
        rows.append((name, *_describe(column, numeric), use or "feature"))
    return table(("column", "type", "missing", "infinite", "values", "use"), range(2, 4), rows)


def _describe(column: Column, numeric: bool) -> tuple[str, str, str, str]:
    """A column's type, its missing and infinite cells, and the extent of its values."""
    if not numeric:
        distinct = len(pd.Series(column).dropna().unique())
        return "category", f"{pd.isna(column).sum():,}", "0", f"{distinct:,} distinct"
    numbers = as_numbers(column)
    finite = numbers[np.isfinite(numbers)]
    extent = f"{finite.min():.4g} to {finite.max():.4g}" if len(finite) else "none"
    return "number", f"{np.isnan(numbers).sum():,}", f"{np.isinf(numbers).sum():,}", extent
