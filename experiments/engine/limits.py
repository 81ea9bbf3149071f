"""The best rate of dense matrix products that a framework reaches on a CPU."""

import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from joblib import cpu_count

Operation = Callable[[], object]
"""Returns when the product is finished."""

_SIDES = (512, 1024, 2048)
_REPEATS = 7


def measure_flops(create_product: Callable[[int], Operation]) -> float:
    """Try square products of several sides, both one at a time and one on each core."""
    return max(
        2 * side**3 * _measure_call_rate(create_product(side), thread_count)
        for side in _SIDES
        for thread_count in {1, cpu_count()}
    )


def _measure_call_rate(operation: Operation, thread_count: int) -> float:
    with ThreadPoolExecutor(thread_count) as pool:

        def run_on_all_threads() -> None:
            list(pool.map(lambda _: operation(), range(thread_count)))

        return thread_count / min(timeit.repeat(run_on_all_threads, number=1, repeat=_REPEATS))
