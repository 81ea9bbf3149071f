"""Time a real search, then its candidates in PyTorch and in Keras.

    python -m experiments.engine.search DATA... [--model lstm] [--peer-share 0.1]
    python -m experiments.engine.search DATA... --warm --generations 1 --population 32

The search is the recipe `fw-cnn` at one epoch, from an empty cache unless `--warm`. It has no
budget, which might shrink the rows: it is stopped at the end of the first generation after
`--minutes`. Keras needs an environment of its own (`--keras-python`), with `tensorflow`.
"""

import argparse
from pathlib import Path

from joblib import cpu_count

from experiments.engine.isolation import isolated, use_empty_cache
from experiments.engine.peers import ESTIMATES, time_keras, time_torch
from experiments.engine.workload import INPUTS
from experiments.markdown import print_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="+", help="N-BaIoT's files, or any other table")
    parser.add_argument("--model", choices=INPUTS, default="cnn")
    parser.add_argument("--warm", action="store_true", help="first search with another seed")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--rows", type=int, default=8192, help="that each candidate trains on")
    parser.add_argument("--population", type=int, default=50)
    parser.add_argument("--generations", type=int, default=31, help="the swarm's whole schedule")
    parser.add_argument("--keras-python", type=Path, help="without it, Keras is left out")
    parser.add_argument("--peer-share", type=float, default=1.0, help="of the candidates, timed")
    parser.add_argument("--keras-share", type=float, help="if it differs from --peer-share")
    options = parser.parse_args()

    settings = {f"tune.{key}": vars(options)[key] for key in ("rows", "population", "generations")}
    settings |= {"tune.model": options.model, "tune.stop_when_converged": False}
    workload = isolated("jaxids_side", "read_workload", options.data, options.model, options.rows)
    with use_empty_cache():
        if options.warm:
            isolated("jaxids_side", "time_search", options.data, settings | {"seed": 1}, 0)
        found = isolated("jaxids_side", "time_search", options.data, settings, 60 * options.minutes)
    ours, generations, compiling = found["timing"], found["generations"], found["compiling"]
    length, channels, classes = workload.layout
    print(
        f"{sum(map(len, generations))} distinct trials in {len(generations)} generations, "
        f"trained on {options.rows:,} rows of {length} x {channels} in {classes} classes and "
        f"scored on {len(workload.validation.labels):,}. The search took {ours.seconds:.1f} s, "
        f"after {found['preparing']:.1f} s to read the data and fit the baseline.\n\n"
        f"Tracing, lowering and compiling {compiling['executable_count']} executables took "
        f"{compiling['of_cores']:.1%} of the cores' time: a pool thread that compiles counts "
        "as one core, and the main thread as all of them. At least one thread was compiling for "
        f"{compiling['of_wall']:.1%} of the wall time, which is the upper bound.",
        flush=True,
    )

    timings = {"jaxids": ours}
    timings["PyTorch, a process on each core"] = time_torch(
        workload, generations, cpu_count(), options.peer_share
    )
    if options.keras_python:
        timings["Keras, one at a time"] = time_keras(
            options.keras_python, workload, generations, options.keras_share or options.peer_share
        )
    print_table(
        ["", "Seconds", "Over jaxids' search", "With its preparation", "Peak MB", "Mean accuracy"],
        [
            [
                name,
                one.seconds_text(),
                f"{one.seconds / ours.seconds:.2f}",
                "" if one is ours else f"{one.seconds / (ours.seconds + found['preparing']):.2f}",
                f"{one.peak_bytes / 1e6:,.0f}",
                f"{one.mean_accuracy:.3f}",
            ]
            for name, one in timings.items()
        ],
    )
    if any(one.standard_error is not None for one in timings.values()):
        print(f"\n{ESTIMATES}")


if __name__ == "__main__":
    main()
