"""Kill small runs at random moments, resume them, and compare each with an unbroken one."""

import argparse
import json
import os
import random
import re
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from signal import SIGKILL

from tests.runs.children import command, in_child, signal_after, signal_at_write
from tests.runs.support import as_options, small, stored, traffic

# A kill between writes falls within this many of the start, so that a run takes several.
_WRITES = 80


def soak(folder, recipe, kills, seed):
    """Return how many runs took the `kills`. Half fall by the clock, and half between writes."""
    table, run, chance = folder / "traffic.csv", folder / "run", random.Random(seed)
    traffic().to_csv(table, index=False)
    # A budget that binds would make the result depend on the clock.
    options = as_options(small(recipe, budget="1000h"))

    def attempt(*preparations):
        start = ["search", table, "--recipe", recipe, "--out", run, *options]
        arguments = ["resume", run] if (run / "run.json").exists() else start
        ended = in_child(*preparations, partial(command, *arguments))
        assert ended.status in (0, -SIGKILL), ended.output
        assert "is damaged" not in ended.output, ended.output
        return ended.status == 0

    def outcome():
        result = json.loads((run / "result.json").read_text())
        found = stored(run) | {"test": result["test"], "baseline": result["baseline"]}
        shutil.rmtree(run)
        return found

    started = time.monotonic()
    assert attempt()
    seconds, unbroken, runs = time.monotonic() - started, outcome(), 0
    while kills:
        is_finished, started = False, time.monotonic()
        while not is_finished:
            by_clock = partial(signal_after, SIGKILL, chance.uniform(0, seconds / 2))
            by_write = partial(
                signal_at_write, SIGKILL, re.escape(str(run)), chance.randint(1, _WRITES)
            )
            is_finished = attempt(*([by_clock if kills % 2 else by_write] if kills else []))
            kills -= not is_finished
        # The first run also compiled, so a later one may be quicker even with its kills.
        seconds, broken, runs = min(seconds, time.monotonic() - started), outcome(), runs + 1
        differing = [name for name in unbroken | broken if unbroken.get(name) != broken.get(name)]
        assert not differing, f"Run {runs} differs from the unbroken one in {differing}"
        print(f"Run {runs} ended as the unbroken one did; {kills} kills to go", file=sys.stderr)
    return runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--recipe", default="fa-woa-gwo-lstm", help="this one has every stage")
    parser.add_argument("--seed", type=int, default=random.randrange(2**31))
    options = parser.parse_args()
    print(f"Seed {options.seed}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", f"{scratch}/programs")
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        runs = soak(Path(scratch), options.recipe, options.kills, options.seed)
    print(f"{options.kills} kills over {runs} runs of {options.recipe}: every result was the same")


if __name__ == "__main__":
    main()
