"""Read labelled rows, keeping the devices, classes and number of rows that were asked for."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd

from jaxids import limits
from jaxids.data.cells import hash_rows, spread
from jaxids.data.labels import DROP, Labeller, rename
from jaxids.data.names import matching, name_key, resolve
from jaxids.data.profiles import PROFILES, recognise
from jaxids.data.settings import DataSettings
from jaxids.data.sizes import check_columns, check_sources
from jaxids.data.sources import Origin
from jaxids.data.table import Scan, Table, join_tables
from jaxids.data.wording import counted, listed
from jaxids.errors import InputError

# Above this share, an empty label more likely means benign than unknown.
_MAX_UNLABELLED = 0.05


@dataclass(frozen=True)
class Loaded:
    """A table whose `labels` are the task's classes, with the record of reading it."""

    table: Table
    scan: Scan
    labeller: Labeller
    # Rows of each finest label in the sources, before any were left out.
    label_counts: Counter[str]


def load(origins: Sequence[Origin], settings: DataSettings, seed: int, notes: list[str]) -> Loaded:
    """Read the rows to be split."""
    scan = Scan(_of_devices(origins, settings.devices), settings.decimal, notes)
    check_sources(scan.origins)
    chunks = iter(scan)
    first = next(chunks)
    labeller = Labeller.choose(settings, recognise(first.columns), first.columns, scan.origins)
    counts: Counter[str] = Counter()
    labelled = _labelled(chain([first], chunks), scan, labeller, settings.classes, counts)
    if settings.rows_per_class is None:
        table = join_tables(labelled)
    else:
        table = _capped(labelled, settings, labeller, seed)
    resolve(settings.classes, {*counts, *map(labeller.class_of, counts)}, "class in data.classes:")
    if settings.largest_classes is not None:
        table = _of_largest_classes(table, labeller, counts, settings.largest_classes)
    if left_out := counts.total() - len(table):
        notes.append(
            f"Left out {counted(left_out, 'row')} by the choice of classes or the row cap."
        )
    return _checked(Loaded(table, scan, labeller, counts))


def load_test(origins: Sequence[Origin], settings: DataSettings, like: Loaded) -> Loaded:
    """Read a given test set as `like` was read. It is never capped."""
    scan = Scan(origins, settings.decimal, like.scan.notes, like.table.columns)
    check_sources(origins)
    counts: Counter[str] = Counter()
    table = join_tables(_labelled(scan, scan, like.labeller, settings.classes, counts))
    if left_out := counts.total() - len(table):
        scan.notes.append(f"Left out {counted(left_out, 'test row')} by the choice of classes.")
    return _checked(Loaded(table, scan, like.labeller, counts))


def _checked(loaded: Loaded) -> Loaded:
    scan = loaded.scan
    if not len(loaded.table):
        raise InputError(
            f"{scan.origins[0].name} has no labelled row to use. Check --label and data.classes."
        )
    shared = set.intersection(*scan.headers)
    for origin, header in zip(scan.origins, scan.headers, strict=True):
        if len(shared) < len(header) / 2:
            other = next(o for o, h in zip(scan.origins, scan.headers, strict=True) if header - h)
            raise InputError(
                f"{origin.name} and {other.name} have different columns, such as "
                f"{listed(sorted(header - shared), 3)}. Pass only tables of one kind."
            )
    return loaded


def _of_devices(origins: Sequence[Origin], wanted: Sequence[str]) -> Sequence[Origin]:
    """The files of the devices that were named, or numbered from 1."""
    if not wanted:
        return origins
    for profile in PROFILES.values():
        devices = [profile.path_device(origin.path) for origin in origins]
        if any(devices):
            numbered = {str(number): name for number, name in enumerate(profile.devices, start=1)}
            names = [numbered.get(name, name) for name in wanted]
            chosen = resolve(names, sorted(set(filter(None, devices))), "device in data.devices:")
            if chosen:
                return [o for o, device in zip(origins, devices, strict=True) if device in chosen]
    raise InputError(f"{origins[0].name}: no path names such a device. Remove data.devices.")


def _labelled(
    chunks: Iterable[Table],
    scan: Scan,
    labeller: Labeller,
    classes: Sequence[str],
    counts: Counter[str],
) -> Iterator[Table]:
    """Give each row its class, count the labels, and leave out rows with no wanted class."""
    unlabelled, first_place = 0, ""
    for chunk in chunks:
        origin = scan.origins[chunk.source[0]]
        check_columns(origin.name, len(scan.headers[-1]))  # JSON records may keep adding keys
        labels = labeller.labels(chunk.columns, origin, len(chunk))
        counts.update({label: n for label, n in labels.value_counts().items() if n})
        if len(counts) > limits.LABELS:
            raise InputError(
                f"{origin.name}: {'/'.join(labeller.columns)} has over {limits.LABELS:,} values, "
                "too many for classes. Pass another --label."
            )
        if (missing := labels.isna()).any():
            unlabelled += int(missing.sum())
            first_place = first_place or f"{origin.name}, data row {chunk.row[missing][0] + 1}"
        wanted = [
            not classes
            or any(matching(name, [label, labeller.class_of(label)]) for name in classes)
            for label in labels.categories
        ]
        kept = spread(labels, np.array(wanted, bool), False)
        chunk = replace(chunk, labels=rename(labels, labeller.class_of))
        yield chunk if kept.all() else chunk.take(np.flatnonzero(kept))
    if unlabelled > _MAX_UNLABELLED * sum(scan.row_counts) and labeller.unlabelled != DROP:
        raise InputError(
            f"{first_place}: no label in {labeller.columns[0]!r} ({counted(unlabelled, 'row')} "
            "in all). Name their class with --set data.unlabelled=benign, or leave them out with "
            f"--set data.unlabelled={DROP}."
        )
    if unlabelled:
        scan.notes.append(
            f"Left out {counted(unlabelled, 'row')} with no label, first at {first_place}."
        )


def _capped(
    chunks: Iterable[Table], settings: DataSettings, labeller: Labeller, seed: int
) -> Table:
    """A uniform sample of each class in source order, holding little more than the sample.

    The rows with the lowest hashes stay. Hashing the content samples distinct rows, so that one
    endlessly repeated row cannot fill its class; the random split samples rows as they come.
    """
    held: list[Table] = []
    hashes: list[np.ndarray] = []

    def thin() -> None:
        table, ranks = join_tables(held), np.concatenate(hashes)
        rows = pd.DataFrame({"class": rename(table.labels, name_key).codes, "rank": ranks})
        lowest = (
            rows.drop_duplicates()
            .sort_values("rank")
            .groupby("class")
            .head(settings.rows_per_class)
        )
        kept = np.sort(lowest.index)
        held[:], hashes[:] = [table.take(kept)], [ranks[kept]]

    for chunk in chunks:
        dropped = {
            name
            for pattern in labeller.profile.dropped
            for name in matching(pattern, chunk.columns)
        }
        dropped -= {name for pattern in settings.keep for name in matching(pattern, dropped)}
        content = [chunk.columns[name] for name in sorted(chunk.columns.keys() - dropped)]
        held.append(chunk)
        hashes.append(
            hash_rows(
                [chunk.source, chunk.row] if settings.split == "random" else content,
                len(chunk),
                seed,
            )
        )
        if sum(map(len, held)) >= 2 * len(held[0]):
            thin()
    thin()
    return held[0]


def _of_largest_classes(table: Table, labeller: Labeller, counts: Counter[str], n: int) -> Table:
    sizes: Counter[str] = Counter()
    for label, rows in counts.items():
        sizes[name_key(labeller.class_of(label))] += rows
    largest = [key for key, _ in sizes.most_common(n)]
    return table.take(np.flatnonzero(rename(table.labels, name_key).isin(largest)))
