"""Every optimizer beside random search, on centred and shifted functions, at equal evaluations.

Run as `python experiments/optimizers_quality.py`. Prints a Markdown table.
"""

import argparse
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxids.optimizers import OPTIMIZERS, Optimizer, State, create


def sphere(offset: Array) -> Array:
    return jnp.sum(offset**2, axis=-1)


def rastrigin(offset: Array) -> Array:
    x = 5.12 * offset
    # 10 - 10·cos(2πx), in a form that float32 resolves near the optimum.
    return jnp.sum(x**2 + 20 * jnp.sin(jnp.pi * x) ** 2, axis=-1)


def median_bests(
    optimizer: Optimizer, function: Callable[[Array], Array], settings: argparse.Namespace
) -> np.ndarray:
    """The median best value over the seeds, with the optimum centred and shifted."""

    def search(key: Array, optimum: Array) -> Array:
        def generation(state: State, _: None) -> tuple[State, None]:
            positions, state = optimizer.ask(state)
            return optimizer.tell(state, positions, function(positions - optimum)), None

        state = optimizer.init(key, settings.population, settings.dimensions, settings.generations)
        return jax.lax.scan(generation, state, length=settings.generations)[0].best_fitness

    search_all_seeds = jax.jit(jax.vmap(search, in_axes=(0, None)))
    keys = jax.random.split(jax.random.key(0), settings.seeds)
    optima = np.zeros(settings.dimensions), np.linspace(-0.7, 0.7, settings.dimensions)
    return np.array([np.median(search_all_seeds(keys, optimum)) for optimum in optima])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--population", type=int, default=30)
    parser.add_argument("--generations", type=int, default=101)
    parser.add_argument("--dimensions", type=int, default=10)
    parser.add_argument("--seeds", type=int, default=31)
    settings = parser.parse_args()

    print("| Optimizer | Sphere, centred | shifted | Rastrigin, centred | shifted |")
    print("|---|--:|--:|--:|--:|")
    for name in OPTIMIZERS:
        bests = [median_bests(create(name), one, settings) for one in (sphere, rastrigin)]
        cells = " | ".join(f"{best:.2g}" for best in np.concatenate(bests))
        print(f"| `{name}` | {cells} |", flush=True)


if __name__ == "__main__":
    main()
