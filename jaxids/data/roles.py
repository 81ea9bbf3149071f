"""What each column is for: a feature, the time, a group, or nothing."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxids.data.audit import audit_columns
from jaxids.data.cells import as_text, text_column
from jaxids.data.labels import FILE, FOLDER, path_part
from jaxids.data.loading import Loaded
from jaxids.data.names import matching, resolve, resolve_one
from jaxids.data.profiles.profile import TIME
from jaxids.data.settings import NO_TIME, DataSettings
from jaxids.data.times import DATE, DAY, unix_share
from jaxids.errors import InputError

DEVICE, CALENDAR_DAY = "@device", "@day"


@dataclass(frozen=True)
class Roles:
    """The columns' roles. `dropped` gives the reason for each that is not a feature."""

    features: tuple[str, ...]
    dropped: dict[str, str]
    # Columns that would have been dropped but for `data.keep`, with the reason.
    reprieved: dict[str, str]
    kept: frozenset[str]
    categorical: frozenset[str]
    time: str | None
    group: str | None
    window_by: str | None


def assign_roles(
    loaded: Loaded, labels: np.ndarray, benign: int | None, settings: DataSettings
) -> Roles:
    """Combine the user's word, the profile's and the audit's, in that order of authority."""
    profile = loaded.labeller.profile
    columns = {n: c for n, c in loaded.table.columns.items() if n not in loaded.labeller.columns}

    def named(key: str) -> list[str]:
        return resolve(getattr(settings, key), columns, f"column in data.{key}:")

    def single(key: str, *special: str) -> str | None:
        name = getattr(settings, key)
        return name and resolve_one(name, [*columns, *special], f"column in data.{key}:")

    declared = {
        name: why for pattern, why in profile.dropped.items() for name in matching(pattern, columns)
    }
    rest = {name: column for name, column in columns.items() if name not in declared}
    reasons = declared | audit_columns(rest, loaded.table.row, labels, benign)
    shared = set.intersection(*loaded.scan.headers)
    # Where a column is absent is enough to tell the files apart, and often their classes.
    reasons = {name: "not in every file" for name in columns if name not in shared} | reasons

    time = single("time", NO_TIME) or _find_time(
        loaded, [n for n in columns if reasons.get(n) == TIME and n in shared]
    )
    group = single("group", FILE, FOLDER, DEVICE, CALENDAR_DAY)
    window_by = single("window_by")
    for name, reason in (
        (time, TIME),
        (group, "the split's groups"),
        (window_by, "the windows' groups"),
    ):
        if name in columns:
            reasons.setdefault(str(name), reason)

    kept = frozenset(named("keep")) - frozenset(named("drop"))
    reasons |= dict.fromkeys(named("drop"), "named in data.drop")
    dropped = {name: reasons[name] for name in columns if name in reasons and name not in kept}
    return Roles(
        features=tuple(name for name in columns if name not in dropped),
        dropped=dropped,
        reprieved={name: reasons[name] for name in columns if name in reasons and name in kept},
        kept=kept,
        categorical=frozenset(named("categorical")),
        time=None if time == NO_TIME else time,
        group=group,
        window_by=window_by,
    )


def _find_time(loaded: Loaded, candidates: list[str]) -> str | None:
    """The profile's time column, or else the first that is a time in nearly every row."""
    profile = loaded.labeller.profile
    if profile.time and (declared := matching(profile.time, candidates)):
        return declared[0]
    for name in candidates:
        column = loaded.table.columns[name]
        if pd.isna(column).mean() > 0.1 or len(pd.unique(column)) < 2:
            continue
        if isinstance(column, np.ndarray):
            # Small numbers are here by their name, as seconds into a capture.
            if unix_share(column) > 0.9 or np.nanmax(column) < 1e8:
                return name
        elif column.categories.str.contains(DATE).mean() > 0.9:
            return name
    return None


def groups_of(loaded: Loaded, group: str, times: np.ndarray | None) -> pd.Categorical:
    """The group of each row: a column's value, or the row's file, folder, device or day."""
    table, origins = loaded.table, loaded.scan.origins
    if group in (FILE, FOLDER):
        return text_column([path_part(group, origin) for origin in origins])[table.source]
    if group == DEVICE:
        devices = [loaded.labeller.profile.path_device(origin.path) for origin in origins]
        if None in devices:
            raise InputError(
                f"{origins[devices.index(None)].name}: the path names no device. "
                f"Group by a column, {FILE} or {FOLDER}."
            )
        return text_column(devices)[table.source]
    if group == CALENDAR_DAY:
        if times is None:
            raise InputError(
                f"data.group={CALENDAR_DAY} needs a time column. Name one in data.time."
            )
        days, codes = np.unique(times // DAY, return_inverse=True)
        return text_column(days.astype(np.int64).astype("datetime64[D]").astype(str).tolist())[
            codes
        ]
    return as_text(table.columns[group])
