"""Read, audit and split: all that is decided before anything is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from jaxids.data.cells import Column, hash_rows
from jaxids.data.classes import benign_class, class_names
from jaxids.data.labels import label_ids
from jaxids.data.loading import Loaded, load, load_test
from jaxids.data.names import name_key, resolve
from jaxids.data.profiles.profile import CONSTANT
from jaxids.data.roles import Roles, assign_roles, groups_of
from jaxids.data.settings import DataSettings, SplitKind
from jaxids.data.sources import Frame, Origin, Source, expand, identity
from jaxids.data.splits import TEST, TRAIN, Splitter, repeat_counts
from jaxids.data.times import fill_times, to_seconds
from jaxids.data.windowing import choose_window
from jaxids.data.wording import counted, listed
from jaxids.errors import InputError


@dataclass(frozen=True)
class Rows:
    """A loaded table and what was decided about each of its rows."""

    loaded: Loaded
    labels: np.ndarray
    hashes: np.ndarray
    parts: np.ndarray
    # How many rows this one stands for: 0 if it repeats a row that stands for it.
    copies: np.ndarray

    def of(self, part: int) -> np.ndarray:
        """The rows that are examples in a part."""
        return np.flatnonzero((self.parts == part) & (self.copies > 0))


@dataclass(frozen=True)
class Survey:
    """What `inspect` shows and `prepare` encodes."""

    main: Rows
    given_test: Rows | None
    classes: tuple[str, ...]
    unseen_classes: tuple[str, ...]
    benign: int | None
    roles: Roles
    # The features as [statistic][channel], or empty if they form no grid.
    grid: tuple[tuple[str, ...], ...]
    splitter: Splitter
    times: np.ndarray | None
    window: int
    notes: tuple[str, ...]

    @property
    def test(self) -> Rows:
        """The table that holds the test rows."""
        return self.given_test or self.main

    @cached_property
    def synthetic(self) -> bool:
        return any(isinstance(o, Frame) and o.synthetic for o in self.main.loaded.scan.origins)

    @property
    def name(self) -> str:
        origins, labeller = self.main.loaded.scan.origins, self.main.loaded.labeller
        what = origins[0].path.name if len(origins) == 1 else counted(len(origins), "table")
        if self.synthetic and len(origins) > 1:
            return f"{what}, partly synthetic"
        return f"{labeller.profile.name} ({what})" if labeller.profile_key else what


def survey(
    sources: Sequence[Source],
    settings: DataSettings,
    *,
    test: Sequence[Source] = (),
    seed: int = 0,
    default_window: int = 1,
) -> Survey:
    """Read the sources and decide each column's role and each row's part."""
    notes: list[str] = []
    test_origins = expand(test, notes, "test table")
    loaded = load(_without(expand(sources, notes), test_origins, notes), settings, seed, notes)
    names = class_names(loaded, notes)
    benign = benign_class(loaded, names, notes)
    names.sort(key=lambda name: name != benign)
    labels = label_ids(loaded.table.labels, names)

    roles = assign_roles(loaded, labels, None if benign is None else 0, settings)
    times = _times(loaded, roles.time, settings, notes)
    hashes = _hashes(loaded, roles)
    splitter, parts = _split(
        loaded, labels, hashes, times, roles, settings, seed, bool(test), notes
    )
    copies = (
        repeat_counts(hashes, labels)
        if splitter.kind == "stratified"
        else np.ones(len(labels), np.int32)
    )

    seen = np.bincount(labels[parts != TEST], minlength=len(names)) > 0
    classes = [name for name, is_seen in zip(names, seen, strict=True) if is_seen]
    unseen = [name for name in names if name not in classes]
    main = Rows(loaded, label_ids(loaded.table.labels, classes + unseen), hashes, parts, copies)
    grid = _grid(loaded, roles.features)
    # A hole in the grid would cost more than a constant column does.
    final_roles = roles if grid else _without_constants(roles, main)

    given_test = None
    if test_origins:
        tested = load_test(test_origins, settings, loaded)
        tested.scan.require(final_roles.features, "is a feature of the training rows")
        known = set(map(name_key, names))
        unseen += [name for name in class_names(tested, notes) if name_key(name) not in known]
        main = replace(main, hashes=_hashes(loaded, final_roles)) if final_roles != roles else main
        given_test = _as_given(tested, classes + unseen, final_roles)

    return Survey(
        main=main,
        given_test=given_test,
        classes=tuple(classes),
        unseen_classes=tuple(unseen),
        benign=classes.index(benign) if benign in classes else None,
        roles=final_roles,
        grid=grid,
        splitter=splitter,
        times=times,
        window=choose_window(
            labels, loaded.table.source, times, parts, settings.window, default_window, notes
        ),
        notes=tuple(notes),
    )


def _without(origins: list[Origin], tested: list[Origin], notes: list[str]) -> list[Origin]:
    """A test file that lies in the training folder is not trained on."""
    identities = set(map(identity, tested))
    if both := [origin.name for origin in origins if identity(origin) in identities]:
        notes.append(f"Used only for testing: {listed(both)}.")
    rest = [origin for origin in origins if identity(origin) not in identities]
    if not rest:
        raise InputError("There is no table to train on. Pass one that is not also a --test table.")
    return rest


def _hashes(loaded: Loaded, roles: Roles) -> np.ndarray:
    return hash_rows(
        (loaded.table.columns[name] for name in sorted(roles.features)), len(loaded.table)
    )


def _as_given(tested: Loaded, names: list[str], roles: Roles) -> Rows:
    rows = len(tested.table)
    labels = label_ids(tested.table.labels, names)
    return Rows(
        tested,
        labels,
        _hashes(tested, roles),
        np.full(rows, TEST, np.int8),
        np.ones(rows, np.int32),
    )


def _times(
    loaded: Loaded, name: str | None, settings: DataSettings, notes: list[str]
) -> np.ndarray | None:
    if name is None:
        return None
    place = f"{loaded.scan.origins[0].name}, column {name!r}"
    seconds = to_seconds(
        loaded.table.columns[name], place, loaded.labeller.profile, settings.time_format
    )
    if unknown := int(np.count_nonzero(~np.isfinite(seconds))):
        notes.append(
            f"{name} is not a time in {counted(unknown, 'row')}: those keep the file's order."
        )
    times = fill_times(seconds, loaded.table.source)
    return times if np.ptp(times) > 0 else None


def _split(
    loaded: Loaded,
    labels: np.ndarray,
    hashes: np.ndarray,
    times: np.ndarray | None,
    roles: Roles,
    settings: DataSettings,
    seed: int,
    has_test: bool,
    notes: list[str],
) -> tuple[Splitter, np.ndarray]:
    kind: SplitKind = settings.split or (
        "group" if roles.group else "stratified" if times is None else "chronological"
    )
    groups = None if roles.group is None else groups_of(loaded, roles.group, times)
    if times is None and kind.endswith("chronological"):
        notes.append("There is no time column, so the order of each file stands for time.")
        times = loaded.table.row / np.array(loaded.scan.row_counts)[loaded.table.source]
    splitter = Splitter(kind, labels, hashes, times, None if groups is None else groups.codes, seed)
    tested = np.zeros(len(labels), bool) if has_test else None
    if groups is not None and not has_test:
        names = sorted(groups.dropna().unique())
        chosen = resolve(settings.test_groups, names, "group in data.test_groups:")
        if len(set(names) - set(chosen)) < (1 if chosen else 2):
            raise InputError(
                f"data.group={roles.group} leaves nothing to train on: its groups are "
                f"{listed(names)}. Group by another column."
            )
        tested = groups.isin(chosen) if chosen else None
    parts = splitter.parts(settings.test_share, settings.validation_share, tested)
    if groups is not None and not has_test:
        notes.append(
            f"Held out for testing: {listed(sorted(groups[parts == TEST].dropna().unique()))}."
        )
    return splitter, parts


def _grid(loaded: Loaded, features: tuple[str, ...]) -> tuple[tuple[str, ...], ...]:
    """The lines of the profile's grid that are features, if they make up all the features."""
    by_key = {name_key(name): name for name in features}
    lines = [
        [by_key.get(name_key(name), "") for name in line] for line in loaded.labeller.profile.grid
    ]
    grid = tuple(tuple(line) for line in lines if all(line))
    return grid if sum(map(len, grid)) == len(features) else ()


def _without_constants(roles: Roles, main: Rows) -> Roles:
    train, columns = main.of(TRAIN), main.loaded.table.columns
    constant = [
        name
        for name in roles.features
        if name not in roles.kept and _is_constant(columns[name], train)
    ]
    return replace(
        roles,
        features=tuple(name for name in roles.features if name not in constant),
        dropped=roles.dropped | dict.fromkeys(constant, CONSTANT),
    )


def _is_constant(column: Column, rows: np.ndarray) -> bool:
    return all(len(pd.unique(column[some])) == 1 for some in (rows[::100], rows))
