"""Do candidates rank the same in a lower precision? Another seed at float32 is the yardstick.

    python -m experiments.engine.precision [DATA...] [--models cnn lstm]

Without DATA the rows are synthetic. A CPU rounds to bfloat16 as a GPU does, but has no TF32.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.stats import spearmanr

from experiments.engine.isolation import isolated
from experiments.engine.workload import INPUTS, PRECISIONS, Workload, synthetic_workload
from experiments.markdown import print_table

Scores = dict[str, np.ndarray]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="*")
    parser.add_argument("--models", nargs="+", choices=INPUTS, default=list(INPUTS))
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS[1:])
    parser.add_argument("--candidates", type=int, default=64)
    parser.add_argument("--rows", type=int, default=4096, help="that each candidate trains on")
    parser.add_argument("--top", type=int, default=8, help="how many of the best to compare")
    options = parser.parse_args()

    device, _ = isolated("jaxids_side", "describe_device")

    def rows(model: str) -> Iterator[list[object]]:
        workload = workload_of(options.data, model, options.rows)
        drawn = isolated("jaxids_side", "draw_candidates", model, options.candidates, 0)
        reference, reseeded = isolated("jaxids_side", "score_candidates", workload, drawn, [0, 1])
        yield [model, "float32, another seed", *agreement(reference, reseeded, options.top)]
        for precision in options.precisions:
            lower = replace(workload, precision=precision)
            (scores,) = isolated("jaxids_side", "score_candidates", lower, drawn, [0])
            yield [model, precision, *agreement(reference, scores, options.top)]

    print(f"{options.candidates} candidates, {options.rows:,} rows each. {device}")
    measures = ["Spearman, error", "Spearman, loss", f"Top {options.top} shared", "Error, points"]
    print_table(
        ["Model", "Against float32", *measures, "Diverged"],
        (row for model in options.models for row in rows(model)),
        labels=2,
    )


def workload_of(data: list[str], model: str, rows: int) -> Workload:
    if data:
        return isolated("jaxids_side", "read_workload", data, model, rows)
    return synthetic_workload(model, rows)


def agreement(reference: Scores, other: Scores, top: int) -> list[object]:
    """A diverged candidate ranks last, as in a search. The loss breaks ties for the top places."""
    both = [
        {name: np.nan_to_num(column, nan=np.inf) for name, column in scores.items()}
        for scores in (reference, other)
    ]
    best, others_best = (set(np.lexsort((one["loss"], one["error"]))[:top]) for one in both)
    return [
        *(f"{spearmanr(*(one[name] for one in both)).statistic:.3f}" for name in ("error", "loss")),
        len(best & others_best),
        f"{100 * np.nanmean(other['error'] - reference['error']):+.2f}",
        f"{np.isnan(other['error']).sum()} against {np.isnan(reference['error']).sum()}",
    ]


if __name__ == "__main__":
    main()
