"""Which class a row belongs to: finding the label, and mapping it to the task's classes."""

import re
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from jaxids.data.cells import Column, Columns, as_text, spread, text_column
from jaxids.data.names import matching, name_key, resolve_one, words
from jaxids.data.profiles import get_profile
from jaxids.data.profiles.profile import Profile
from jaxids.data.settings import DataSettings, Task
from jaxids.data.sources import PAIR_LABEL, Origin, stem
from jaxids.data.wording import listed
from jaxids.errors import InputError

FILE, FOLDER, PROFILE_PATH = "@file", "@folder", "@path"
# The value of `unlabelled` that leaves such rows out.
DROP = "drop"

# Names of target columns, the likeliest label first.
TARGET_NAMES = (
    *("label", "labels", "class", "target", "y", "attack type", "attack cat", "attack category"),
    *("attack name", "attack label", "attack", "is attack", "malicious", "is malicious", "outcome"),
)
_BENIGN = re.compile(
    r"(benign|normal|legitimate|legit|clean|no.?attack)([ _-]?(traffic|\d+))?|none"
)
# These mean benign only beside a single other label.
_NEGATIVE = ("0", "false", "no")
_TRAFFIC_WORDS = re.compile(
    r"benign|normal|attack|malicious|anomaly|d?dos|(port)?scan(ning)?|probe|reconnaissance|flood"
    r"|fingerprint(ing)?|exfiltration|keylogging|theft|brute(force)?|patator|injection|xss|mitm"
    r"|backdoor|ransomware|bot(net)?|mirai|gafgyt|exploits?|infiltration|neptune|smurf|r2l|u2r"
)


class Labeller(BaseModel):
    """The rule that gives each row its class. A saved detector applies it again."""

    model_config = ConfigDict(frozen=True)

    profile_key: str | None
    columns: tuple[str, ...]
    task: Task
    benign: tuple[str, ...]
    unlabelled: str | None
    merge: bool

    @classmethod
    def choose(
        cls,
        settings: DataSettings,
        profile_key: str | None,
        chunk: Columns,
        origins: Sequence[Origin],
    ) -> Self:
        """Settle on the label, from the settings and the first rows of the first table."""
        profile = get_profile(profile_key)
        if settings.label in (FILE, FOLDER):
            columns: tuple[str, ...] = (str(settings.label),)
        elif settings.label is not None and PAIR_LABEL not in chunk:
            columns = (resolve_one(settings.label, chunk, f"label column in {origins[0].name}:"),)
        else:
            columns = _find_label(profile, chunk, origins)
        return cls(
            profile_key=profile_key,
            columns=columns,
            task=settings.task or ("label" if PAIR_LABEL in chunk else profile.task),
            benign=settings.benign,
            unlabelled=settings.unlabelled,
            merge=settings.merge_classes,
        )

    @property
    def profile(self) -> Profile:
        return get_profile(self.profile_key)

    def labels(self, chunk: Columns, origin: Origin, rows: int) -> pd.Categorical:
        """The finest label of each row; missing where the row has none."""
        if self.columns[0] in (FILE, FOLDER, PROFILE_PATH):
            return text_column([self._path_label(origin)])[np.zeros(rows, np.intp)]
        first, *others = (as_text(self._column(name, chunk, origin)) for name in self.columns)
        for other in others:
            first = _join(first, other)
        labels = rename(first, self._spell)
        if self.unlabelled in (None, DROP):
            return labels
        return rename(labels, str, missing=self.unlabelled)

    def class_of(self, label: str) -> str:
        """The class that the task puts a label in."""
        if self.task == "binary":
            return "benign" if self.benign_among([label]) else "attack"
        if self.task == "family":
            return label if self.benign_among([label]) else self.profile.family(label)
        return self.profile.merged.get(label, label) if self.merge else label

    def benign_among(self, labels: Sequence[str]) -> list[str]:
        """Those of a table's labels that mean benign traffic."""
        if self.benign:
            return [label for name in self.benign for label in matching(name, labels)]
        negative = _NEGATIVE if len(set(map(name_key, labels))) <= 2 else ()
        return [label for label in labels if _is_benign(label) or name_key(label) in negative]

    def _spell(self, label: str) -> str:
        """KDDCup-99, among others, ends each label with a full stop."""
        return self.profile.spell_label(" ".join(label.split()).removesuffix(".") or label)

    def _column(self, name: str, chunk: Columns, origin: Origin) -> Column:
        # NSL-KDD and KDDCup-99 score each other's detectors, and arrays may test a file's.
        for candidate in (name, PAIR_LABEL, *(("class", "label") if self.profile_key else ())):
            if candidate in chunk:
                return chunk[candidate]
        raise InputError(f"{origin.name} has no label column {name!r}. Add it.")

    def _path_label(self, origin: Origin) -> str:
        if self.columns != (PROFILE_PATH,):
            return path_part(self.columns[0], origin)
        if self.profile.path_label and (label := self.profile.path_label(origin.path)):
            return label
        raise InputError(
            f"{origin.name}: {self.profile.name} keeps the label in the path, and this path has "
            f"none. Restore the original names, or pass --label {FILE}."
        )


def path_part(which: str, origin: Origin) -> str:
    """The value of `@file` or `@folder` for a table."""
    return stem(origin.path) if which == FILE else origin.path.parent.name


def rename(
    labels: pd.Categorical, new_name: Callable[[str], str], missing: str | None = None
) -> pd.Categorical:
    """Rename the categories, merging those that get the same name."""
    return text_column([*map(new_name, labels.categories), missing])[labels.codes]


def label_ids(labels: pd.Categorical, classes: Sequence[str]) -> np.ndarray:
    """Each row's position in `classes`, whatever the case, or -1."""
    ids = {name_key(name): position for position, name in enumerate(classes)}
    found = np.array([ids.get(name_key(name), -1) for name in labels.categories], np.int32)
    return spread(labels, found, -1)


def names_traffic(column: Column) -> bool:
    """Whether the column's values read like the names of attacks."""
    if isinstance(column, np.ndarray) or len(column.categories) > 100:
        return False
    named = sum(
        any(map(_TRAFFIC_WORDS.fullmatch, [*words(text), text.lower()]))
        for text in column.categories
    )
    return named >= 2 and named >= len(column.categories) / 10


def _is_benign(label: str) -> bool:
    return bool(_BENIGN.fullmatch(name_key(label)))


def _join(left: pd.Categorical, right: pd.Categorical) -> pd.Categorical:
    width = len(right.categories) + 1
    pairs = (left.codes.astype(np.int64) + 1) * width + right.codes + 1
    _, firsts, codes = np.unique(pairs, return_index=True, return_inverse=True)
    joined = [
        None if pd.isna(a) else a if pd.isna(b) or a == b else f"{a}/{b}"
        for a, b in zip(left[firsts], right[firsts], strict=True)
    ]
    return text_column(joined)[codes]


def _find_label(profile: Profile, chunk: Columns, origins: Sequence[Origin]) -> tuple[str, ...]:
    if PAIR_LABEL in chunk:
        return (PAIR_LABEL,)
    if declared := [found for name in profile.label_columns for found in matching(name, chunk)]:
        return tuple(declared)
    by_words = {" ".join(words(name)): name for name in chunk}
    if named := [by_words[name] for name in TARGET_NAMES if name in by_words]:
        return (named[0],)
    if profile.path_label:
        return (PROFILE_PATH,)
    likely = [name for name, column in chunk.items() if names_traffic(column)]
    if len(likely) == 1:
        return (likely[0],)
    for which in (FILE, FOLDER):
        if len(origins) > 1 and any(_is_benign(path_part(which, origin)) for origin in origins):
            return (which,)
    raise InputError(
        f"{origins[0].name}: cannot tell which column is the label. Pass --label with one of "
        f"{listed(likely or reversed(chunk))}; or with {FILE} or {FOLDER} if the path names "
        "the class."
    )
