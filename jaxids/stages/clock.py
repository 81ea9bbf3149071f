"""Where a run's time goes, over all the commands that work on it."""

import math
import time
from collections.abc import Mapping


class Clock:
    def __init__(self, started: float, earlier: Mapping[str, float], budget: float | None) -> None:
        """`started` is this command's start by `time.monotonic`; `earlier` is what others spent."""
        self._seconds = dict(earlier)
        self._activity, self._since = "prepare", started
        self._budget = budget

    def begin(self, activity: str) -> None:
        """Charge the time from now on to `activity`."""
        self._seconds, self._activity, self._since = self.seconds(), activity, time.monotonic()

    def seconds(self) -> dict[str, float]:
        """The time of each activity so far. It changes nothing, so any thread may ask."""
        current = self._seconds.get(self._activity, 0) + time.monotonic() - self._since
        return self._seconds | {self._activity: current}

    def left(self) -> float:
        """Seconds until the budget is spent; infinite without one."""
        return (self._budget or math.inf) - sum(self.seconds().values())
