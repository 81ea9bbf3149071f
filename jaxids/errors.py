"""The ways in which a command ends early without a fault of ours."""

import difflib
import shlex
from collections.abc import Iterable
from pathlib import Path


class InputError(ValueError):
    """Bad input. The message names the file, the place and the mend."""


class Interrupted(KeyboardInterrupt):
    """A run was stopped, and can be resumed from `folder`."""

    def __init__(self, folder: Path) -> None:
        super().__init__(f"Stopped. To go on: {resume_command(folder)}")
        self.folder = folder

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return type(self), (self.folder,)


class StorageError(OSError):
    """A run's folder could not be used, as on a full disk. The message says how to go on."""


def resume_command(folder: Path) -> str:
    return f"jaxids resume {shlex.quote(str(folder))}"


def missing_extra(purpose: str, extra: str) -> InputError:
    """Build the error for an optional library that is not installed."""
    return InputError(f"{purpose} needs the {extra!r} extra: pip install 'jaxids[{extra}]'")


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Build the error for a name outside `known`, suggesting the nearest one."""
    names = sorted(known)
    nearest = difflib.get_close_matches(name, names, n=1, cutoff=0.5)
    mend = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."
    return InputError(f"Unknown {kind} {name!r}. {mend}")
