"""mealpy's side of `optimizers_speed.py`. Takes POPULATION and DIMENSIONS, and prints JSON."""

import json
import statistics
import sys

import numpy as np
from mealpy import FFA, FOX, GWO, MFO, PSO, WOA, FloatVar, Optimizer

# The class, and the steps to time. mealpy's MGO and TSO are other algorithms with those initials.
PEERS = {
    "gwo": (GWO.OriginalGWO, 15),
    "woa": (WOA.OriginalWOA, 15),
    "fa": (FFA.OriginalFFA, 1),  # evaluates after each pair of fireflies, so a step is very long
    "fox": (FOX.OriginalFOX, 15),
    "pso": (PSO.LDW_PSO, 15),
    "mfo": (MFO.OriginalMFO, 15),
}


def measure(optimizer: Optimizer, dimensions: int) -> dict[str, float]:
    """The median time of a step by mealpy's own clock, which leaves out its record keeping."""
    problem = {
        "obj_func": lambda position: np.sum((position - 0.3) ** 2),
        "bounds": FloatVar(lb=[-1] * dimensions, ub=[1] * dimensions),
        "minmax": "min",
        "log_to": None,
    }
    optimizer.solve(problem, seed=0)
    return {
        "seconds": statistics.median(optimizer.history.list_epoch_time),
        "evaluations": (optimizer.nfe_counter - optimizer.pop_size) / optimizer.epoch,
    }


def main() -> None:
    population, dimensions = map(int, sys.argv[1:])
    results = {
        name: measure(algorithm(epoch=steps, pop_size=population), dimensions)
        for name, (algorithm, steps) in PEERS.items()
    }
    print(json.dumps(results))


if __name__ == "__main__":
    main()
