"""The time of one optimizer step, beside mealpy's for the algorithms that both have.

Run as `python experiments/optimizers_speed.py --mealpy-python ENV/bin/python`. mealpy pins an old
NumPy, so it needs an environment of its own. Prints a Markdown table.
"""

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path

import jax
import jax.numpy as jnp

from jaxids.optimizers import OPTIMIZERS, Optimizer, State, create

STEPS = 200


def step_seconds(optimizer: Optimizer, population: int, dimensions: int) -> float:
    """The median time to ask, score a shifted sphere and tell, waiting for every step."""

    @jax.jit
    def step(state: State) -> State:
        positions, state = optimizer.ask(state)
        return optimizer.tell(state, positions, jnp.sum((positions - 0.3) ** 2, axis=1))

    state = optimizer.init(jax.random.key(0), population, dimensions, 1 + STEPS)
    state = jax.block_until_ready(step(state))  # compiles
    seconds = []
    for _ in range(STEPS):
        start = time.perf_counter()
        state = jax.block_until_ready(step(state))
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def mealpy_steps(python: Path, population: int, dimensions: int) -> dict[str, dict[str, float]]:
    script = Path(__file__).with_name("optimizers_mealpy.py")
    command = [str(part) for part in (python, script, population, dimensions)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mealpy-python", type=Path, help="without it, only jaxids is timed")
    parser.add_argument("--population", type=int, default=1024)
    parser.add_argument("--dimensions", type=int, default=10)
    settings = parser.parse_args()
    size = settings.population, settings.dimensions
    peers = mealpy_steps(settings.mealpy_python, *size) if settings.mealpy_python else {}

    print(f"jax {jax.__version__} on {jax.devices()[0].device_kind}\n")
    print("| Optimizer | jaxids, ms | mealpy, ms | Ratio | mealpy's evaluations |")
    print("|---|--:|--:|--:|--:|")
    for name in OPTIMIZERS:
        ours = step_seconds(create(name), *size)
        comparison = "| |"
        if name in peers:
            theirs, evaluations = peers[name]["seconds"], peers[name]["evaluations"]
            comparison = f"{1000 * theirs:,.1f} | {theirs / ours:,.0f} | {evaluations:,.0f}"
        print(f"| `{name}` | {1000 * ours:.2f} | {comparison} |", flush=True)


if __name__ == "__main__":
    main()
