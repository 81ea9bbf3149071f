"""Time and peak memory against the size of the population, for short trainings of small MLPs.

    python -m experiments.engine.scaling [--populations 8 64 512 4096] [--modes cores fused]

Each population is one generation: cold with compiling included, then warm. Both include planning.
"""

import argparse
import os
from collections.abc import Iterator

from experiments.engine.isolation import isolated
from experiments.engine.workload import synthetic_workload
from experiments.markdown import print_table

SMALL = {"layers": [2, 3], "dense1": [16, 64], "dense2": [16, 64], "batch_size": [32, 64]}
VALIDATION_ROWS = 256


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--populations", nargs="+", type=int, default=[8, 64, 512, 4096])
    parser.add_argument("--modes", nargs="+", choices=("cores", "fused"), help="all that apply")
    parser.add_argument("--rows", type=int, default=512, help="that each candidate trains on")
    options = parser.parse_args()

    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    device, on_gpu = isolated("jaxids_side", "describe_device")
    workload = synthetic_workload("mlp", options.rows, validation_rows=VALIDATION_ROWS)
    sizes = sorted(options.populations)
    drawn = isolated("jaxids_side", "draw_candidates", "mlp", sizes[-1], 0, SMALL)
    populations = [drawn[:size] for size in sizes]

    def rows() -> Iterator[list[object]]:
        for mode in options.modes or (["fused"] if on_gpu else ["cores", "fused"]):
            measured = isolated(
                "jaxids_side", "time_populations", workload, populations, SMALL, mode
            )
            for size, (cold, warm) in zip(sizes, measured, strict=True):
                yield [
                    f"`{mode}`",
                    f"{size:,}",
                    f"{cold.seconds:.2f}",
                    f"{warm.seconds:.2f}",
                    f"{1000 * warm.seconds / size:.1f}",
                    warm.bucket_count,
                    f"{warm.peak_bytes / 1e6:,.0f}",
                ]

    print(f"MLPs of 16 to 64 units, {options.rows:,} rows each. {device}")
    times = ["Cold, s", "Warm, s", "Warm, ms a candidate"]
    print_table(["Mode", "Population", *times, "Buckets", "Peak MB"], rows())


if __name__ == "__main__":
    main()
