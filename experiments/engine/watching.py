"""Follow a search from outside, by the rows that appear in its `trials.csv`."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

_POLL_SECONDS = 0.05


@contextlib.contextmanager
def watching(run: Path, on_trials: Callable[[int, float], None]) -> Iterator[None]:
    """From another thread, pass on each new count of trials and the time that it was written."""
    trials, over = run / "trials.csv", threading.Event()

    def watch() -> None:
        size, count = 0, 0
        while not over.wait(_POLL_SECONDS):
            if trials.exists() and (status := trials.stat()).st_size != size:
                size, before, count = status.st_size, count, trials.read_bytes().count(b"\n") - 1
                if count > before:
                    on_trials(count, status.st_mtime)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()
