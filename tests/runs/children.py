"""Child processes to kill, signal or starve. They fork from a server that has done the imports."""

import itertools
import multiprocessing
import os
import re
import resource
import signal
import sys
import tempfile
import threading
from pathlib import Path
from typing import NamedTuple

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["jaxids.api", "jaxids.cli", "jaxids.stages.pipeline"])
_FILE_EVENTS = {"open", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.truncate"}


class Ended(NamedTuple):
    status: int
    output: str


def in_child(*steps):
    """Call the steps in order in a new process."""
    with tempfile.NamedTemporaryFile() as output:
        child = _FORKS.Process(target=_take_steps, args=(steps, output.name))
        child.start()
        child.join(600)
        child.kill()
        child.join()
        return Ended(child.exitcode, Path(output.name).read_text())


def _take_steps(steps, output):
    for stream in (1, 2):
        os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND), stream)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell ignores it
    for step in steps:
        step()


def command(*arguments):
    from jaxids.cli import main

    sys.argv = ["jaxids", *map(str, arguments)]
    main()


def signal_at_write(number, pattern, nth=1):
    """Signal this process at its `nth` change to a path that matches `pattern`."""
    count = itertools.count(1)

    def watch(event, details):
        is_read = event == "open" and not details[2] & (os.O_WRONLY | os.O_RDWR)
        is_change = event in _FILE_EVENTS and not is_read
        if is_change and re.search(pattern, str(details[0])) and next(count) == nth:
            os.kill(os.getpid(), number)

    sys.addaudithook(watch)


def signal_after(number, seconds):
    timer = threading.Timer(seconds, os.kill, (os.getpid(), number))
    timer.daemon = True
    timer.start()


def limit(kind, size):
    resource.setrlimit(kind, (size, resource.getrlimit(kind)[1]))
