"""Progress on standard error, and text that a terminal cannot mistake for commands."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn
from rich.table import Table
from rich.text import Text

_SECONDS_BETWEEN_UPDATES = 1.0


def printable(text: str) -> str:
    """`text` with its control codes spelt out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def plain(text: str) -> Text:
    """Text from the user's files, with no markup and no control codes."""
    return Text(printable(text))


def shown(value: Any, precision: str = ".4f") -> str:
    """A value as a table shows it. `precision` is the format of a float."""
    if value is None or value != value:
        return "-"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return format(value, precision)
    return f"{value:,}" if isinstance(value, int) else str(value)


def table(headings: Sequence[str], numeric: range, rows: Iterable[Sequence[str]]) -> Table:
    """A table of plain text, with the `numeric` columns set to the right."""
    made = Table(box=None, pad_edge=False)
    for position, heading in enumerate(headings):
        made.add_column(
            plain(heading), justify="right" if position in numeric else "left", overflow="fold"
        )
    for row in rows:
        made.add_row(*map(plain, row))
    return made


class Reporter:
    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet, soft_wrap=True)
        self._last_update = -_SECONDS_BETWEEN_UPDATES

    def say(self, line: str) -> None:
        self._console.print(plain(line))

    def update(self, line: str, is_last: bool = False) -> None:
        """Say one of a stream of like lines, skipping those that come too fast to read."""
        if is_last or time.monotonic() - self._last_update >= _SECONDS_BETWEEN_UPDATES:
            self._last_update = time.monotonic()
            self.say(line)

    @contextlib.contextmanager
    def counting(self, title: str, total: int) -> Iterator[Callable[[int], None]]:
        """Show a bar, on a terminal only. Yields the function that moves it on."""
        columns = (TextColumn(title), BarColumn(), MofNCompleteColumn())
        hidden = not self._console.is_terminal
        with Progress(*columns, console=self._console, transient=True, disable=hidden) as bar:
            task = bar.add_task("", total=total)
            yield lambda count: bar.advance(task, count)
