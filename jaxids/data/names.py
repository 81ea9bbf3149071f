"""Matching the names of columns and classes, whatever their case and spacing."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from jaxids.errors import unknown_name


def name_key(name: str) -> str:
    """What two spellings of one name have in common."""
    return " ".join(name.split()).casefold()


def words(name: str) -> list[str]:
    """The lower-case words of a name: `srcIP_addr` gives src, ip, addr."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).casefold())


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    """The names that equal `pattern`, or that it matches with `*` standing for any text."""
    names = list(names)
    if pattern in names:
        return [pattern]
    glob = re.sub(r"[\[?]", r"[\g<0>]", name_key(pattern))
    return [name for name in names if fnmatchcase(name_key(name), glob)]


def resolve(patterns: Iterable[str], names: Iterable[str], kind: str) -> list[str]:
    """The names that a setting refers to. A name that matches nothing is a mistake.

    A pattern with `*` may match nothing, so that one recipe can serve several datasets.
    """
    names, found = list(names), []
    for pattern in patterns:
        matches = matching(pattern, names)
        if not matches and "*" not in pattern:
            raise unknown_name(kind, pattern, names)
        found += matches
    return found


def resolve_one(name: str, names: Iterable[str], kind: str) -> str:
    """The single name that a setting refers to."""
    names = list(names)
    matches = matching(name, names)
    if len(matches) != 1:
        raise unknown_name(kind, name, names)
    return matches[0]


def tidy_header(header: Iterable[object]) -> list[str]:
    """Trim column names, and name blank and repeated ones as pandas does."""
    names: list[str] = []
    for position, cell in enumerate(header):
        stem = " ".join(str(cell).split()) or f"Unnamed: {position}"
        name, repeat = stem, 0
        while name in names:
            repeat += 1
            name = f"{stem}.{repeat}"
        names.append(name)
    return names
