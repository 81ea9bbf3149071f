"""Every optimizer beside Optuna's TPE at a tuning budget: 96 noisy evaluations, twelve at a time.

Run as `python experiments/optimizers_efficiency.py`. Prints a Markdown table of the true value at
each search's best observed point, as a geometric mean over random problems; lower is better.
"""

import argparse
import functools
from collections.abc import Callable

import jax
import numpy as np
import optuna

from jaxids.optimizers import OPTIMIZERS, create

POPULATION, GENERATIONS, DIMENSIONS, NOISE = 12, 8, 10, 0.1
Score = Callable[[np.ndarray], np.ndarray]


def problem(kind: str, seed: int) -> Score:
    """Like a tuning problem: a few coordinates matter most, and four take three values only."""
    random = np.random.default_rng(seed)
    optimum = random.uniform(-0.9, 0.9, DIMENSIONS)
    importance = random.permutation(0.6 ** np.arange(DIMENSIONS))
    rotation = np.linalg.qr(random.normal(size=(DIMENSIONS, DIMENSIONS)))[0]

    def snapped(points: np.ndarray) -> np.ndarray:
        return np.where(np.arange(DIMENSIONS) < 4, np.round(1.49 * points) / 1.5, points)

    def value(points: np.ndarray) -> np.ndarray:
        offset = snapped(points) - snapped(optimum)
        offset = offset @ rotation if kind == "coupled" else offset
        ripples = 0.3 * np.sin(6 * offset) ** 2 if kind == "rippled" else 0
        return 0.01 + (offset**2 + ripples) @ importance

    return value


def by_jaxids(name: str, score: Score, seed: int) -> None:
    init, ask, tell = _compiled(name)
    state = init(jax.random.key(seed), POPULATION, DIMENSIONS, GENERATIONS)
    for _ in range(GENERATIONS):
        positions, state = ask(state)
        state = tell(state, positions, score(np.asarray(positions)))


@functools.cache
def _compiled(name: str) -> tuple[Callable, ...]:
    one = create(name)
    return jax.jit(one.init, static_argnums=(1, 2)), jax.jit(one.ask), jax.jit(one.tell)


def by_tpe(at_once: int, score: Score, seed: int) -> None:
    sampler = optuna.samplers.TPESampler(seed=seed, multivariate=True, constant_liar=at_once > 1)
    study = optuna.create_study(sampler=sampler)
    for _ in range(GENERATIONS * POPULATION // at_once):
        trials = [study.ask() for _ in range(at_once)]
        points = [[one.suggest_float(str(d), -1, 1) for d in range(DIMENSIONS)] for one in trials]
        for trial, value in zip(trials, score(np.array(points)), strict=True):
            study.tell(trial, value)


def outcome(search: Callable[[Score, int], None], kind: str, seed: int) -> float:
    value, random, seen = problem(kind, seed), np.random.default_rng(seed), []

    def noisy(points: np.ndarray) -> np.ndarray:
        observed = value(points) * np.exp(NOISE * random.normal(size=len(points)))
        seen.extend(zip(observed, value(points), strict=True))
        return observed

    search(noisy, seed)
    return min(seen)[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--optimizers", nargs="+", choices=OPTIMIZERS, default=list(OPTIMIZERS))
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    searches = {f"`{name}`": functools.partial(by_jaxids, name) for name in options.optimizers}
    searches["TPE, 12 at a time"] = functools.partial(by_tpe, POPULATION)
    searches["TPE, one at a time"] = functools.partial(by_tpe, 1)
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    print("| Optimizer | separable | coupled | rippled |\n|---|--:|--:|--:|")
    for name, search in searches.items():
        logs = [
            np.mean([np.log(outcome(search, kind, seed)) for seed in seeds])
            for kind in ("separable", "coupled", "rippled")
        ]
        print(f"| {name} | " + " | ".join(f"{np.exp(one):.3f}" for one in logs) + " |", flush=True)


if __name__ == "__main__":
    main()
