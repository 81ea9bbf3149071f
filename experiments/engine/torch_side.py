"""The workload in PyTorch: exact shapes, fused Adam, and the data on the device."""

import functools
import os
import time
from collections.abc import Callable
from multiprocessing.synchronize import Barrier

import torch
from torch import Tensor

from experiments.engine.limits import Operation, measure_flops
from experiments.engine.torch_networks import NETWORKS, Convolutional
from experiments.engine.workload import Outcome, Workload, peak_resident_bytes

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
_SCORED_AT_ONCE = 4096 if ON_GPU else 256
_PROBE_ROWS = 768


class Trainer:
    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._train, self._validation = (
            [torch.from_numpy(array).to(DEVICE) for array in examples]
            for examples in (workload.train, workload.validation)
        )
        self._autocast = functools.partial(
            torch.autocast, DEVICE, torch.bfloat16, enabled=workload.precision == "bfloat16"
        )

    def __call__(self, values: dict, rows: int | None = None) -> Outcome:
        started = time.perf_counter()
        inputs, labels = self._train
        with torch.device(DEVICE):
            network = NETWORKS[self._workload.model](values, *self._workload.layout)
            batches = torch.randperm(len(labels))[:rows].split(values["batch_size"])
        adam = torch.optim.Adam(network.parameters(), values["learning_rate"], fused=True)

        def step(batch: Tensor) -> None:
            adam.zero_grad()
            with self._autocast():
                logits = network(inputs.index_select(0, batch))
                loss = torch.nn.functional.cross_entropy(logits, labels.index_select(0, batch))
            loss.backward()
            adam.step()

        for batch in batches:
            step(batch)
        accuracy = self._accuracy(network.eval())
        peak = torch.cuda.max_memory_allocated() if ON_GPU else peak_resident_bytes()
        return Outcome(time.perf_counter() - started, accuracy, os.getpid(), peak)

    def _accuracy(self, network: Callable[[Tensor], Tensor]) -> float:
        inputs, labels = self._validation
        with torch.inference_mode(), self._autocast():
            logits = torch.cat([network(chunk) for chunk in inputs.split(_SCORED_AT_ONCE)])
            return (logits.argmax(1) == labels).float().mean().item()


train: Trainer
"""This process's own, once it has started."""


def start(workload: Workload, probes: list[dict], threads: int, ready: Barrier) -> None:
    """Warm a worker up, and give convolutions whichever memory layout is faster here."""
    global train
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    set_precision(workload.precision)
    train = Trainer(workload)

    def probe(channels_last: bool) -> float:
        Convolutional.channels_last = channels_last
        return sum(min(train(one, _PROBE_ROWS).seconds for _ in range(2)) for one in probes)

    train(probes[-1], _PROBE_ROWS)
    if workload.model in ("cnn", "tcn"):
        Convolutional.channels_last = min((True, False), key=probe)
    ready.wait()


def measure_product_rate() -> float:
    def create_product(side: int) -> Operation:
        left, right = torch.randn(2, side, side)
        return lambda: left @ right

    return measure_flops(create_product)


def set_precision(precision: str) -> None:
    """cuDNN's convolutions and LSTMs have a switch of their own, which is on by default."""
    torch.backends.cuda.matmul.allow_tf32 = precision != "float32"
    torch.backends.cudnn.allow_tf32 = precision != "float32"
