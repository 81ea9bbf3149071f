"""Count the time that JAX spends tracing, lowering and compiling."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import jax

Span = tuple[float, float]


class Compiling(NamedTuple):
    """Two shares of a stretch of time, between which the true cost lies.

    JAX does not report a thread's wait for an executable that another thread is compiling.
    """

    of_cores: float  # a pool thread holds up one core, and the main thread all of them
    of_wall: float  # during which any thread compiles
    executable_count: int


class CompileLog:
    """Listens from its creation on. Times are by `time.time`, as JAX reports them."""

    def __init__(self) -> None:
        self._spans: dict[int, list[Span]] = defaultdict(list)
        self.finished: list[float] = []
        """When each executable was compiled, or loaded from the cache."""
        jax.monitoring.register_event_time_span_listener(self._record)

    def between(self, start: float, end: float, workers: int) -> Compiling:
        main = threading.main_thread().ident
        core_seconds = sum(
            _covered(spans, start, end) * (workers if thread == main else 1)
            for thread, spans in self._spans.items()
        )
        anywhere = _covered((span for one in self._spans.values() for span in one), start, end)
        count = sum(start <= moment <= end for moment in self.finished)
        return Compiling(core_seconds / workers / (end - start), anywhere / (end - start), count)

    def _record(self, event: str, start: float, end: float, **_: object) -> None:
        if event.startswith("/jax/core/compile/"):
            self._spans[threading.get_ident()].append((start, end))
        if event.endswith("/backend_compile_duration"):
            self.finished.append(end)


def _covered(spans: Iterable[Span], start: float, end: float) -> float:
    """Seconds from `start` to `end` that lie in any span. Traces nest, so spans overlap."""
    seconds, reached = 0.0, start
    for begins, ends in sorted(spans):
        seconds += max(0.0, min(ends, end) - max(begins, reached))
        reached = max(reached, ends)
    return seconds
