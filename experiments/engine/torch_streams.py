"""PyTorch at its best on a GPU: each candidate's step is a CUDA graph, and 16 run side by side."""

import itertools
import time
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from experiments.engine.torch_networks import NETWORKS
from experiments.engine.torch_side import set_precision
from experiments.engine.workload import Timing, Workload

STREAM_COUNT = 16


class Job(NamedTuple):
    network: nn.Module
    graph: torch.cuda.CUDAGraph
    replay_count: int
    run_step: Callable[[], None]  # keeps the tensors that the graph reads alive


class StreamTrainer:
    def __init__(self, workload: Workload) -> None:
        set_precision(workload.precision)
        self._workload = workload
        self._train, self._validation = (
            [torch.from_numpy(array).cuda() for array in examples]
            for examples in (workload.train, workload.validation)
        )
        self._streams = [torch.cuda.Stream() for _ in range(STREAM_COUNT)]
        self._pools = [torch.cuda.graph_pool_handle() for _ in self._streams]
        self._last_jobs: dict[int, Job] = {}  # a pool lives only while a graph uses it
        torch.cuda.synchronize()

    def train_population(self, population: list[dict]) -> float:
        """Train `population` in groups of similar step counts, and return the mean accuracy."""
        accuracies = []
        ordered = sorted(population, key=lambda values: values["batch_size"])
        for group in itertools.batched(ordered, STREAM_COUNT):
            jobs = [self._capture_job(values, index) for index, values in enumerate(group)]
            for step in range(max(job.replay_count for job in jobs)):
                for stream, job in zip(self._streams, jobs, strict=False):
                    if step < job.replay_count:
                        torch.cuda.set_stream(stream)
                        job.graph.replay()
            inputs, labels = self._validation
            for stream, job in zip(self._streams, jobs, strict=False):
                torch.cuda.set_stream(stream)
                with torch.no_grad(), self._autocast():
                    accuracies.append(
                        (job.network.eval()(inputs).argmax(1) == labels).float().mean()
                    )
            torch.cuda.synchronize()
        return float(torch.stack(accuracies).mean())

    def _capture_job(self, values: dict, stream_index: int) -> Job:
        torch.cuda.set_stream(self._streams[stream_index])
        (inputs, labels), batch_size = self._train, values["batch_size"]
        with torch.device("cuda"):
            network = NETWORKS[self._workload.model](values, *self._workload.layout)
            order, cursor = torch.randperm(len(labels)).repeat(2), torch.arange(batch_size)
        adam = torch.optim.Adam(
            network.parameters(), values["learning_rate"], fused=True, capturable=True
        )

        def run_step() -> None:
            batch: Tensor = order.index_select(0, cursor)
            adam.zero_grad()
            with self._autocast():
                logits = network(inputs.index_select(0, batch))
                loss = nn.functional.cross_entropy(logits, labels.index_select(0, batch))
            loss.backward()
            adam.step()
            cursor.add_(batch_size)

        run_step()  # creates Adam's state and the libraries' workspaces, which a capture needs
        graph = torch.cuda.CUDAGraph()
        # `torch.cuda.graph` would return all cached memory to the driver for every candidate.
        graph.capture_begin(pool=self._pools[stream_index])
        run_step()
        graph.capture_end()
        job = Job(network, graph, -(-len(labels) // batch_size) - 1, run_step)
        self._last_jobs[stream_index] = job
        return job

    def _autocast(self) -> torch.autocast:
        # Autocast's cache of weights would go stale inside a graph.
        is_enabled = self._workload.precision == "bfloat16"
        return torch.autocast("cuda", torch.bfloat16, enabled=is_enabled, cache_enabled=False)


def time_streams(workload: Workload, population: list[dict]) -> Timing:
    """Time all of `population`, after a warm-up on the candidates with the largest batches."""
    trainer = StreamTrainer(workload)
    trainer.train_population(sorted(population, key=lambda one: one["batch_size"])[-STREAM_COUNT:])
    started = time.perf_counter()
    accuracy = trainer.train_population(population)
    return Timing(time.perf_counter() - started, accuracy, torch.cuda.max_memory_allocated())
