"""What the user should know about a survey, as short plain sentences."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from jaxids import limits
from jaxids.data.cells import Column, as_numbers, take
from jaxids.data.encoding import is_numeric
from jaxids.data.names import name_key
from jaxids.data.patterns import explained, looks_serial, sample_rows
from jaxids.data.splits import TEST, TRAIN, VALIDATION
from jaxids.data.survey import Survey
from jaxids.data.wording import counted, listed

_FEW_ROWS = 20
_TEST_NAME = re.compile(r"Test|(?<![a-z])test")
# A column that explains this share of the label's entropy deserves a second look.
_STRONG = 0.9
_STRENGTH_BINS = 32


def findings(survey: Survey) -> tuple[str, ...]:
    """The reader's notes, then those on columns, rows and classes."""
    topics = (_dropped, _doubtful, _mixed, _repeats, _overlaps, _classes)
    return tuple(
        dict.fromkeys([*survey.notes, *(note for find in topics for note in find(survey))])
    )


def obstacle(survey: Survey) -> str | None:
    """Why no detector can be trained on these rows, if that is so."""
    main, classes = survey.main, survey.classes
    trained = np.unique(main.labels[main.of(TRAIN)])
    if len(trained) < 2:
        mend = "Choose another data.split" if main.labels.any() else "Add rows of another class"
        return f"The training rows have only one class, {classes[trained[0]]!r}. {mend}."
    if len(classes) > np.clip(len(main.labels) / 10, 100, limits.CLASSES):
        label = "/".join(main.loaded.labeller.columns)
        return f"{label} has {len(classes):,} values, too many for classes. Pass another --label."
    if not survey.roles.features:
        return "No column is left as a feature. `jaxids inspect` says why, and data.keep keeps one."
    if not len(main.of(VALIDATION)) or not len(survey.test.of(TEST)):
        return "There are too few distinct rows to fill three parts. Add more rows."
    return None


def _by_reason(reasons: dict[str, str]) -> Iterator[tuple[str, str]]:
    for reason in dict.fromkeys(reasons.values()):
        yield reason, ", ".join(name for name in reasons if reasons[name] == reason)


def _dropped(survey: Survey) -> Iterator[str]:
    for reason, names in _by_reason(survey.roles.dropped):
        yield f"Dropped ({reason}): {names}."
    if survey.roles.dropped:
        yield "To use a dropped column, name it in data.keep."
    for reason, names in _by_reason(survey.roles.reprieved):
        yield f"Kept by data.keep, and may inflate the score ({reason}): {names}."


def _doubtful(survey: Survey) -> Iterator[str]:
    """Features that are suspicious, but may be real."""
    main, train = survey.main, survey.main.of(TRAIN)
    rows = train[sample_rows(main.labels[train])]
    cells = {name: take(main.loaded.table.columns[name], rows) for name in survey.roles.features}
    strong = [
        name for name in cells if explained(main.labels[rows], _binned(cells[name])) > _STRONG
    ]
    serial = [name for name in cells if looks_serial(as_numbers(cells[name]))]
    for names, doubt in ((strong, "nearly gives the class away"), (serial, "may be a counter")):
        if names:
            yield f"Kept, but each {doubt}: {listed(names)}. If it is a leak, name it in data.drop."


def _binned(cells: Column) -> np.ndarray:
    """Few enough codes that none can identify a row."""
    bins = max(1, min(_STRENGTH_BINS, len(cells) // 10))
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    if len(distinct) <= bins:
        return codes
    numbers = as_numbers(cells)
    return np.searchsorted(np.sort(numbers)[:: len(cells) // bins], numbers)


def _mixed(survey: Survey) -> Iterator[str]:
    """Columns whose cells disagree in kind or case, and the way each was read."""
    train, columns = survey.main.of(TRAIN), survey.main.loaded.table.columns
    tables = [rows.loaded.table for rows in (survey.main, survey.given_test) if rows]
    as_missing, as_categories, cased = [], [], []
    for name in survey.roles.features:
        texts = [t.columns[name] for t in tables if isinstance(t.columns[name], pd.Categorical)]
        if not texts or name in survey.roles.categorical:
            continue
        if is_numeric(take(columns[name], train)):
            if stray := [text for cells in texts for text in _non_numbers(cells)]:
                as_missing.append(f"{name} ({counted(len(stray), 'cell')}, as {stray[0][:30]!r})")
            continue
        if np.isfinite(as_numbers(texts[0])).any():
            as_categories.append(name)
        values = {value for cells in texts for value in pd.Categorical(cells).categories}
        if len(set(map(name_key, values))) < len(values):
            cased.append(name)
    for names, finding in (
        (
            as_missing,
            "Text among numbers counts as missing, unless data.categorical names the column",
        ),
        (as_categories, "Numbers among text are read as categories"),
        (cased, "Values that differ only in case are separate categories"),
    ):
        if names:
            yield f"{finding}: {', '.join(names)}."


def _non_numbers(cells: pd.Categorical) -> pd.Categorical:
    return cells[np.isnan(as_numbers(cells))].dropna()


def _repeats(survey: Survey) -> Iterator[str]:
    main = survey.main
    if repeats := int(np.count_nonzero(main.copies == 0)):
        yield (
            f"Repeats of another row: {repeats:,} of {counted(len(main.copies), 'row')}. "
            "Each distinct row stays in one part, and is scored once."
        )
    firsts = main.copies > 0
    pairs = pd.DataFrame({"hash": main.hashes[firsts], "label": main.labels[firsts]})
    pairs = pairs[pairs.duplicated("hash", keep=False)].drop_duplicates()
    if len(clashes := pairs[pairs.duplicated("hash", keep=False)]):
        names = (*survey.classes, *survey.unseen_classes)
        yield (
            "Identical rows with different labels: "
            f"{counted(clashes['hash'].nunique(), 'distinct row')}, "
            f"in {listed(names[label] for label in np.unique(clashes['label']))}."
        )


def _overlaps(survey: Survey) -> Iterator[str]:
    """Rows that are scored and were also learnt from."""
    main, kind = survey.main, survey.splitter.kind
    if kind == "random":
        yield "The random split lets identical rows fall on both sides, which inflates the score."
    for rows, part, name, earlier in (
        (main, VALIDATION, "validation row", "training"),
        (survey.test, TEST, "test row", "training or validation"),
    ):
        if kind != "stratified" or rows is not main:
            scored = pd.Series(rows.hashes[rows.of(part)])
            if shared := scored.isin(main.hashes[main.parts < part]).sum():
                yield f"Identical to a {earlier} row: {shared:,} of {counted(len(scored), name)}."
    origins = main.loaded.scan.origins
    tests = [origin.name for origin in origins if _TEST_NAME.search(origin.path.name)]
    if 0 < len(tests) < len(origins):
        yield f"Split like the other files, because not passed to --test: {listed(tests)}."


def _classes(survey: Survey) -> Iterator[str]:
    main, names = survey.main, (*survey.classes, *survey.unseen_classes)
    merged = main.loaded.labeller.profile.merged
    for name in sorted(set(merged.values()) & set(names)):
        labels = " and ".join(label for label in merged if merged[label] == name)
        yield (
            f"{name} joins {labels}, which only a leak tells apart. "
            "data.merge_classes=false separates them."
        )
    firsts = main.copies > 0
    distinct = pd.Series(main.hashes[firsts]).groupby(main.labels[firsts]).nunique()
    if few := [f"{names[label]} ({rows})" for label, rows in distinct.items() if rows < _FEW_ROWS]:
        yield f"Too few distinct rows for a reliable score: {listed(few)}."
    trained = np.bincount(main.labels[main.of(TRAIN)], minlength=len(names))
    tested = np.bincount(survey.test.labels[survey.test.of(TEST)], minlength=len(names))
    if unseen := [
        f"{names[i]} ({counted(int(tested[i]), 'test row')})" for i in np.flatnonzero(trained == 0)
    ]:
        yield f"Never seen in training, so every such row counts as an error: {', '.join(unseen)}."
    if untested := [names[i] for i in np.flatnonzero(tested == 0)]:
        yield f"No test rows: {listed(untested)}."
