"""What each table held when a run began, so that a later change can be named."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath

from pydantic import BaseModel

from jaxids.data.wording import counted, listed


class Entry(BaseModel):
    name: str
    is_test: bool
    rows: int
    columns: list[str]
    digest: str  # of the cells that the search uses


def changes(before: Sequence[Entry], after: Sequence[Entry]) -> list[str]:
    """Say how the tables differ. One that only moved, or was renamed, has not changed."""
    pairs, gone, new = _paired(before, after)
    outward = [
        *(f"{_role(one)} {one.name} is missing" for one in gone),
        *(f"{_role(one)} {one.name} is new" for one in new),
        *(change for old, now in pairs for change in _outward_changes(old, now)),
    ]
    # A change to one table can alter which cells of the others are used.
    edited = [f"{now.name} has other values" for old, now in pairs if old.digest != now.digest]
    is_reordered = [one.digest for one in before] != [one.digest for one in after]
    return outward or edited or (["the tables are in another order"] if is_reordered else [])


def _paired(
    before: Sequence[Entry], after: Sequence[Entry]
) -> tuple[list[tuple[Entry, Entry]], list[Entry], list[Entry]]:
    pairs, gone, new = [], list(before), list(after)
    for key in (
        lambda one: (one.is_test, one.digest),
        lambda one: (one.is_test, one.name),
        lambda one: (one.is_test, PurePath(one.name).name),
    ):
        for old in list(gone):
            if now := next((one for one in new if key(one) == key(old)), None):
                pairs.append((old, now))
                gone.remove(old)
                new.remove(now)
    if len(gone) == len(new) == 1 and gone[0].is_test == new[0].is_test:
        pairs.append((gone.pop(), new.pop()))
    return pairs, gone, new


def _outward_changes(old: Entry, now: Entry) -> Iterator[str]:
    if old.rows != now.rows:
        yield f"{now.name} has {counted(now.rows, 'row')}, and had {old.rows:,}"
    for verb, names in (
        ("lost", set(old.columns) - set(now.columns)),
        ("gained", set(now.columns) - set(old.columns)),
    ):
        if names:
            yield f"{now.name} has {verb} {counted(len(names), 'column')}: {listed(sorted(names))}"


def _role(entry: Entry) -> str:
    return "the test table" if entry.is_test else "the table"
