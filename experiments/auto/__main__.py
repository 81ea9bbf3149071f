"""`auto` beside Optuna, random search and boosted trees, paired by seed.

    python -m experiments.auto DATA... --out FOLDER [--seeds 5] [--sides auto optuna random]

Each run has the machine to itself and an empty program cache. Its outcome is kept in FOLDER, so
the same command goes on after an interruption. It prints tables, and draws FOLDER/curves.png.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from experiments.auto.summary import summarize
from experiments.engine.isolation import isolated, use_empty_cache

OPTUNA_SECONDS = 240
# Random search gets the time of `auto`'s search. The budget sizes its rows, so they may be fewer.
SETTINGS: dict[str, dict[str, Any]] = {
    "auto": {},
    "random": {
        "tune.optimizer": "random",
        "budget": "3m",
        "final.enabled": False,
        "final.share": 0.03,
        "ensemble.enabled": False,
    },
}
SIDES = ("optuna", *SETTINGS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    options = parser.parse_args()

    options.out.mkdir(parents=True, exist_ok=True)
    outcomes: dict[str, dict[str, list[dict]]] = {}
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        for data in options.data:
            for side in options.sides:
                kept = options.out / f"{Path(data).name}-{side}-{seed}.json"
                if not kept.exists():
                    kept.write_text(json.dumps(run(side, data, seed)))
                by_side = outcomes.setdefault(Path(data).name, {})
                by_side.setdefault(side, []).append(json.loads(kept.read_text()))
    summarize(outcomes, OPTUNA_SECONDS, options.out / "curves.png")


def run(side: str, data: str, seed: int) -> dict[str, Any]:
    ours, peer = "experiments.auto.jaxids_side", "experiments.auto.optuna_side"
    with use_empty_cache():
        if side == "optuna":
            problem = isolated(ours, "problem", data, seed)
            return isolated(peer, "search", problem, seed, OPTUNA_SECONDS)
        return isolated(ours, "search", data, seed, SETTINGS[side])


if __name__ == "__main__":
    main()
