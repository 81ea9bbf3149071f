"""Resident memory and loaded executables over the generations of a long search.

    python -m experiments.engine.endurance [--generations 300] [--model cnn] [--mode fused]

Random search draws new sizes from the family's whole space in every generation.
"""

import argparse

import numpy as np
from scipy.stats import linregress

from experiments.engine.isolation import isolated, use_empty_cache
from experiments.engine.workload import INPUTS
from experiments.markdown import print_table

SETTINGS = {
    "tune.optimizer": "random",
    "tune.rows": 256,
    "tune.validation_rows": 256,
    "data.rows_per_class": 400,
}
LINES = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--generations", type=int, default=300)
    parser.add_argument("--population", type=int, default=4)
    parser.add_argument("--mode", choices=("cores", "fused"), help="by default, the device's")
    parser.add_argument("--model", choices=INPUTS, default="cnn")
    options = parser.parse_args()

    settings = SETTINGS | {
        "tune.generations": options.generations,
        "tune.population": options.population,
        "tune.model": options.model,
        "engine.mode": options.mode,
    }
    with use_empty_cache():
        stock = isolated("jaxids_side", "follow_memory", settings)
    generations = np.array([one["trials"] // options.population for one in stock])
    resident = np.array([one["resident_bytes"] / 1e6 for one in stock])
    print_table(
        ["Generation", "Resident MB", "Executables loaded", "Compiled so far", "Live arrays"],
        [
            [
                generations[line],
                f"{resident[line]:,.0f}",
                *(stock[line][name] for name in ("loaded", "compiled", "arrays")),
            ]
            for line in np.unique(np.linspace(0, len(stock) - 1, LINES + 1).astype(int))
        ],
        labels=0,
    )
    later = slice(len(stock) // 2, None)
    trend = linregress(generations[later] / 100, resident[later])
    print(
        f"\nIn the second half, memory moves by {trend.slope:+,.1f} ± {trend.stderr:.1f} MB "
        "in 100 generations."
    )


if __name__ == "__main__":
    main()
