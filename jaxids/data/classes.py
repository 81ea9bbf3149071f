"""The list of classes: one spelling each, in a fixed order, with the benign one first."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from jaxids.data.loading import Loaded
from jaxids.data.names import name_key, resolve
from jaxids.data.wording import listed
from jaxids.errors import InputError


def class_names(loaded: Loaded, notes: list[str]) -> list[str]:
    """The classes in a table, each in its commonest spelling."""
    assert loaded.table.labels is not None
    counts = Counter({name: n for name, n in loaded.table.labels.value_counts().items() if n})
    spellings: dict[str, list[str]] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        spellings.setdefault(name_key(name), []).append(name)
    for name, *others in spellings.values():
        if others:
            notes.append(f"Read {listed(map(repr, others))} as the class {name!r}.")
    return _in_order(names[0] for names in spellings.values())


def _in_order(names: Iterable[str]) -> list[str]:
    """Numbers by value, then words by the alphabet."""
    return sorted(
        names,
        key=lambda name: (
            int(name) if name.removeprefix("-").isdecimal() else np.inf,
            name_key(name),
        ),
    )


def benign_class(loaded: Loaded, classes: list[str], notes: list[str]) -> str | None:
    """The class of benign traffic, if there is one."""
    labeller = loaded.labeller
    labels = [label for label, _ in loaded.label_counts.most_common()]
    resolve(labeller.benign, labels, "label in data.benign:")
    by_key = {name_key(name): name for name in classes}
    keys = dict.fromkeys(
        name_key(labeller.class_of(label)) for label in labeller.benign_among(labels)
    )
    found = [by_key[key] for key in keys if key in by_key]
    if not keys and labeller.task == "binary":
        raise InputError(
            f"{loaded.scan.origins[0].name}: the binary task needs to know the benign label. "
            f"Pass --set data.benign=NAME, with one of {listed(labels)}."
        )
    if not found:
        notes.append(
            "No class is known to be benign. Name one in data.benign to get false-alarm rates."
        )
    elif len(found) > 1:
        notes.append(
            f"{found[0]} counts as the benign class, and {listed(found[1:])} as attacks. "
            "data.task=binary joins them."
        )
    return found[0] if found else None
