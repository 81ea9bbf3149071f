"""Train the same candidates on the same rows in jaxids and in PyTorch.

    python -m experiments.engine [--models cnn lstm] [--candidates N] [--rows N] [--sides ...]
    python -m experiments.engine --estimate L4 [--memory 6e9]

Each side runs in a process of its own, so that it has the machine and its peak memory to itself.
With a GPU the sizes are the GPU's, and the GPU tests run first. `--estimate` needs no GPU.
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed

from joblib import cpu_count

from experiments.engine.isolation import SPAWN, Turns, isolated
from experiments.engine.peers import ESTIMATES, time_torch
from experiments.engine.workload import INPUTS, PRECISIONS, Timing, Workload, synthetic_workload
from experiments.markdown import print_table

GPU_TESTS = ("-m", "gpu", "tests/population")
OURS = {"warm": "jaxids, compile excluded", "cold": "jaxids, compile included"}
PEERS = {
    "parallel": "PyTorch, a process on each core",
    "serial": "PyTorch, one at a time",
    "streams": "PyTorch, CUDA graphs on 16 streams",
}
SIDES = OURS | PEERS
CPU_DEFAULTS = {
    "candidates": 32,
    "rows": 4096,
    "precision": "float32",
    "sides": [*OURS, "parallel"],
}
GPU_DEFAULTS = {
    "candidates": 256,
    "rows": 16_384,
    "precision": "tf32",
    "sides": ["warm", "streams"],
}

Job = tuple[Workload, list[dict]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", nargs="+", choices=INPUTS, default=list(INPUTS))
    parser.add_argument("--candidates", type=int, help="32 on a CPU, 256 on a GPU")
    parser.add_argument("--rows", type=int, help="of each candidate: 4,096, or 16,384 on a GPU")
    parser.add_argument("--sides", nargs="+", choices=SIDES)
    parser.add_argument("--precision", choices=PRECISIONS, help="of all sides")
    parser.add_argument("--peer-share", type=float, default=1.0, help="timed by a CPU peer")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--skip-tests", action="store_true")
    parser.add_argument("--estimate", choices=("H100", "L4"), metavar="CARD", help="H100 or L4")
    parser.add_argument("--memory", type=float, help="the byte limit to plan for, with --estimate")
    if parser.parse_args().estimate:  # a usage error should not wait for the device
        os.environ["JAX_PLATFORMS"] = "cpu"

    os.environ |= {
        "JAX_ENABLE_COMPILATION_CACHE": "false",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    device, is_gpu = isolated("jaxids_side", "describe_device")
    parser.set_defaults(
        **(GPU_DEFAULTS if is_gpu or parser.parse_args().estimate else CPU_DEFAULTS)
    )
    options = parser.parse_args()
    jobs = {
        model: (
            synthetic_workload(model, options.rows, options.precision),
            isolated("jaxids_side", "draw_candidates", model, options.candidates, options.seed),
        )
        for model in options.models
    }
    print(f"{options.candidates} candidates of {options.rows:,} rows in {options.precision}")
    if options.estimate:
        print_estimates(jobs, options.estimate, options.memory and int(options.memory))
        return
    print(device, flush=True)
    if is_gpu and not options.skip_tests:
        subprocess.run([sys.executable, "-m", "pytest", "-q", "-n8", *GPU_TESTS], check=True)
    timings: dict[str, dict[str, Timing]] = {model: {} for model in jobs}
    if is_gpu and "warm" in options.sides:
        for model, timing in time_warm_together(jobs).items():
            timings[model]["warm"] = timing
    for model, job in jobs.items():
        for side in (side for side in options.sides if side not in timings[model]):
            timings[model][side] = time_side(side, job, options.peer_share)
        print_comparison(timings[model], *job)
    if not is_gpu:
        print_product_rates()
    if options.peer_share < 1:
        print(f"\n{ESTIMATES}")


def time_warm_together(jobs: dict[str, Job]) -> dict[str, Timing]:
    """The families compile at the same time, and are timed in turn once all have compiled."""
    timings = {}
    with SPAWN.Manager() as manager, ThreadPoolExecutor(len(jobs)) as pool:
        turns = Turns(manager.Barrier(len(jobs)), manager.Lock())
        futures = {
            pool.submit(isolated, "jaxids_side", "time_trainer", *job, True, turns): model
            for model, job in jobs.items()
        }
        try:
            for future in as_completed(futures):
                timing = timings[futures[future]] = future.result()
                print(
                    f"{futures[future]}: {timing.seconds:.2f} s, after "
                    f"{timing.compile_seconds:.0f} s to compile beside the other families",
                    flush=True,
                )
        finally:
            turns.barrier.abort()  # or the others would wait for a process that failed
    return timings


def time_side(side: str, job: Job, peer_share: float) -> Timing:
    if side in OURS:
        return isolated("jaxids_side", "time_trainer", *job, side == "warm")
    if side == "streams":
        return isolated("torch_streams", "time_streams", *job)
    return time_torch(job[0], [job[1]], cpu_count() if side == "parallel" else 1, peer_share)


def print_estimates(jobs: dict[str, Job], card_name: str, memory: int | None) -> None:
    for model, job in jobs.items():
        estimate = isolated("estimating", "estimate_generation", *job, card_name, memory)
        print(
            f"{model}: an estimated {estimate.seconds:.2f} s on an {card_name}, with "
            f"{estimate.bucket_count} buckets, {estimate.kernel_count:,} kernels and "
            f"{estimate.byte_count / 1e12:.2f} TB moved; peak {estimate.peak_bytes / 1e9:.2f} GB",
            flush=True,
        )


def print_product_rates() -> None:
    """The frameworks' matrix products differ by processor, which moves every ratio."""
    for name, side in (("JAX", "jaxids_side"), ("PyTorch", "torch_side")):
        rate = isolated(side, "measure_product_rate")
        print(f"Dense products in {name}: {rate / 1e9:,.0f} GFLOP/s")


def print_comparison(
    timings: dict[str, Timing], workload: Workload, population: list[dict]
) -> None:
    flops, moved = (sum(map(need, population)) for need in (workload.flops, workload.bytes_moved))
    best_peer = min((one.seconds for side, one in timings.items() if side in PEERS), default=None)
    print(
        f"\n{workload.model}: the candidates need {flops / 1e9:,.0f} GFLOP, and move "
        f"{moved / 1e9:,.1f} GB of float32 weights and Adam state."
    )
    print_table(
        ["", "Seconds", "Speed against the best PyTorch", "Buckets", "Peak MB", "Accuracy"],
        [
            [
                SIDES[side],
                one.seconds_text(),
                f"{best_peer / one.seconds:.2f}" if best_peer else "",
                one.bucket_count or "",
                f"{one.peak_bytes / 1e6:,.0f}",
                f"{one.mean_accuracy:.3f}",
            ]
            for side, one in timings.items()
        ],
    )
    sys.stdout.flush()


if __name__ == "__main__":
    main()
