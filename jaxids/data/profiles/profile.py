"""What jaxids knows about a public dataset: a declaration, with no reading code of its own."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from jaxids.data.settings import Task

# Why a column is not a feature.
TARGET = "a second target"
ROW_NUMBER = "a row number"
ADDRESS = "an address"
PORT = "a port number"
TIME = "an absolute time"
IDENTIFIER = "an identifier"
CONSTANT = "constant"


class Download(NamedTuple):
    """A file that `jaxids fetch` can get."""

    filename: str
    url: str
    sha256: str
    is_test: bool = False


def first_word(label: str) -> str:
    """The family of labels such as `mirai.ack`, `DoS Hulk` and `DDoS_UDP`."""
    return re.split(r"(?<=[^\W\d])[\s._:/-]", label, maxsplit=1)[0]


@dataclass(frozen=True)
class Profile:
    """The defaults describe a table that jaxids has never seen."""

    name: str
    # The table is this dataset if it has all the columns of any one signature.
    signatures: tuple[tuple[str, ...], ...] = ()
    # Names for the columns of a headerless file, if its first row is one of this dataset's.
    name_columns: Callable[[Sequence[str]], Sequence[str] | None] = lambda row: None
    # Stems of the files that ship beside the data.
    other_files: tuple[str, ...] = ()

    # The finest label is these columns joined by a slash, or else comes from the path.
    label_columns: tuple[str, ...] = ()
    path_label: Callable[[Path], str | None] | None = None
    path_device: Callable[[Path], str | None] = lambda path: None
    devices: tuple[str, ...] = ()
    spell_label: Callable[[str], str] = str
    family: Callable[[str], str] = first_word
    task: Task = "label"
    # Labels that cannot be told apart without a leak, and the class that they become.
    merged: Mapping[str, str] = field(default_factory=dict)

    # Column patterns, and why each is not a feature.
    dropped: Mapping[str, str] = field(default_factory=dict)
    time: str | None = None
    parse_times: Callable[[pd.Index], pd.DatetimeIndex] | None = None
    # Column names as [statistic][channel], where the features form a grid.
    grid: tuple[tuple[str, ...], ...] = ()

    homepage: str = ""
    downloads: tuple[Download, ...] = ()
    # What to pass to jaxids, for a dataset that must be downloaded by hand.
    instructions: str = ""
