"""Compile the trainer's executables for a card that is absent, and estimate a generation."""

from typing import NamedTuple

import jax
import numpy as np

from experiments.engine import gpu_cost
from experiments.engine.jaxids_side import LONG_SEARCH_GENERATIONS, build_trainer
from experiments.engine.workload import Workload
from jaxids.population import devices
from jaxids.population.executables import request_executable

_HOST_CORE_COUNT = 16
_USABLE_MEMORY_SHARE = 0.6  # jaxids takes 80% of the 75% that JAX allocates


class GenerationEstimate(NamedTuple):
    seconds: float
    kernel_count: int
    byte_count: int
    bucket_count: int
    peak_bytes: int  # of the largest call, by XLA's memory analysis


def describe_card(card_name: str, memory: int | None = None) -> devices.Device:
    card = gpu_cost.CARDS[card_name]
    capability = card.compute_capability[0] + card.compute_capability[1] / 10
    return devices.Device(
        name=card_name,
        mode="fused",
        rates=devices.get_gpu_rates(capability),
        memory=memory or int(_USABLE_MEMORY_SHARE * card.memory_bytes),
        workers=(gpu_cost.create_offline_device(card_name),),
        host_core_count=_HOST_CORE_COUNT,
        compute_capability=capability,
    )


def estimate_generation(
    workload: Workload, population: list[dict], card_name: str, memory: int | None = None
) -> GenerationEstimate:
    """Sum the estimates of every call that scoring `population` enqueues."""
    device = describe_card(card_name, memory)
    trainer, values = build_trainer(workload, population, device, LONG_SEARCH_GENERATIONS)
    futures = {
        (one.function.__name__, one.static_arguments[1]): request_executable(one)
        for one in trainer.list_signatures()
    }
    executables = {key: future.result() for key, future in futures.items()}
    costs = {
        key: gpu_cost.estimate_cost(one.as_text(), card_name) for key, one in executables.items()
    }
    step_counts, total = trainer.count_epoch_steps(values), np.zeros(3)
    for batch in trainer.init_trials(values, step_counts).batches:
        segment_count = -(-step_counts[batch.members].max() // batch.bucket.segment_steps)
        calls = {"init_trials": 1, "train_segment": segment_count, "evaluate_trials": 1}
        total += sum(
            count * np.array(costs[name, batch.bucket][:3]) for name, count in calls.items()
        )
    peak_bytes = max(map(_count_peak_bytes, executables.values()))
    return GenerationEstimate(total[0], *map(int, total[1:]), len(trainer.plan.buckets), peak_bytes)


def _count_peak_bytes(executable: jax.stages.Compiled) -> int:
    sizes = executable.memory_analysis()
    buffers = sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return buffers + sizes.temp_size_in_bytes
