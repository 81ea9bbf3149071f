"""Run a side of the benchmark in a new process, which alone imports its framework."""

import contextlib
import importlib
import multiprocessing
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple
from unittest import mock

SPAWN = multiprocessing.get_context("spawn")


class Turns(NamedTuple):
    """Lets processes prepare at the same time, and then have the machine one at a time."""

    barrier: Any
    lock: Any

    @contextlib.contextmanager
    def take_turn(self) -> Iterator[None]:
        self.barrier.wait()
        with self.lock:
            yield


def isolated(module: str, function: str, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, SPAWN) as process:
        return process.submit(call, module, function, *arguments).result()


def call(module: str, function: str, *arguments: Any) -> Any:
    return getattr(
        importlib.import_module(module if "." in module else f"{__package__}.{module}"), function
    )(*arguments)


@contextlib.contextmanager
def use_empty_cache() -> Iterator[None]:
    """Processes started inside find no cached executables, as after a first installation."""
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, XDG_CACHE_HOME=folder),
    ):
        os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
        yield
