"""Estimates of time and memory. Every argument may be an array, and they broadcast."""

import math
import timeit
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxids.models.family import Column, Values, Work
from jaxids.population import ragged
from jaxids.population.data import EVALUATION_CHUNK_ROWS
from jaxids.population.devices import Device
from jaxids.population.specs import Bucket, TrainingSpec

_FLOAT_BYTES = 4
_ACTIVATION_PASSES = 4  # written and read, forward and backward
_PACKING_ROWS = 10  # a CPU repacks the weights for each product, at the cost of this many rows
_TILE_LOOP_OVERHEAD = 1.05
_REFERENCE_LAUNCH_COUNT = 50
_TRACING_SHARE = 0.2  # of compiling; it holds the GIL, so it does not run in parallel


class StepCost(NamedTuple):
    """Seconds of one training step of a trial batch."""

    launch: Column  # whatever the trial batch size
    per_trial: Column  # for each trial index, occupied or not


class CostModel(NamedTuple):
    spec: TrainingSpec
    device: Device

    def estimate_step(
        self, shape: Values, sizes: Values, slice_rows: int = 0, is_ragged: bool = False
    ) -> StepCost:
        """Estimate a step of trials with unpadded `sizes`, in a bucket of the padded `shape`."""
        spec, rates, is_gpu = self.spec, self.device.rates, self.spec.is_gpu
        stored = executed = self._get_work(shape)
        if spec.mode == "cores" and spec.family.depth:
            executed = self._get_work({**shape, spec.family.depth: sizes[spec.family.depth]})
        rows = slice_rows or shape["batch_size"]
        slice_count = np.ceil(sizes["batch_size"] / rows)
        skipped = self._count_ragged_weights(shape) if is_ragged else 0
        tiled = self._count_tiled_weights(sizes) if is_ragged else 0

        product_seconds = 6 * (rows + (0 if is_gpu else _PACKING_ROWS)) / rates.flops
        activation_bytes = self._storage_bytes * _ACTIVATION_PASSES * executed.activations * rows
        # A GPU reads recurrent weights again at each time step, in both directions.
        activation_bytes = activation_bytes + is_gpu * 2 * self._storage_bytes * executed.rereads
        each_slice = (executed.products - skipped) * product_seconds
        each_slice = each_slice + activation_bytes / rates.bandwidth
        # The state is read and written. The weights and the gradient each pass twice more.
        weight_bytes = 2 * (self._state_bytes + _FLOAT_BYTES + self._storage_bytes)
        weight_bytes += 3 * _FLOAT_BYTES * slice_count if slice_rows else 0  # accumulation
        update = (stored.parameters - skipped) * weight_bytes / rates.bandwidth
        tile_seconds = _TILE_LOOP_OVERHEAD * (product_seconds + weight_bytes / rates.bandwidth)
        launch = slice_count * executed.launches * rates.launch_seconds
        return StepCost(launch, slice_count * each_slice + update + tiled * tile_seconds)

    def estimate_trial_step(self, bucket: Bucket, sizes: Values) -> Column:
        """Estimate each trial's share of a step of a full trial batch of `bucket`."""
        step = self.estimate_step(bucket.shape, sizes, bucket.slice_rows, bucket.is_ragged)
        return step.launch / bucket.trial_batch_size + step.per_trial

    def estimate_overhead(
        self, shape: Values, sizes: Values, is_ragged: bool, evaluated_rows: float
    ) -> Column:
        """Estimate one trial's seconds outside training: its initialization and evaluations."""
        chunk = {"batch_size": EVALUATION_CHUNK_ROWS}
        step = self.estimate_step({**shape, **chunk}, {**sizes, **chunk}, 0, is_ragged)
        forward_seconds = step.per_trial / 3 / EVALUATION_CHUNK_ROWS
        init_seconds = 4 * self.estimate_state_bytes(shape) / self.device.rates.bandwidth
        return init_seconds + evaluated_rows * forward_seconds

    def estimate_compile_seconds(self, shape: Values) -> Column:
        """Estimate the wall time that one of many buckets adds, on all the host's cores."""
        parallel_share = (1 - _TRACING_SHARE) / self.device.host_core_count
        return self.estimate_compile_latency(shape) * (_TRACING_SHARE + parallel_share)

    def estimate_compile_latency(self, shape: Values) -> Column:
        """Estimate the seconds that one bucket takes to compile."""
        relative_size = np.sqrt(self._get_work(shape).launches / _REFERENCE_LAUNCH_COUNT)
        return self.device.rates.compile_seconds * relative_size

    def estimate_state_bytes(self, shape: Values) -> Column:
        """Estimate what a trial holds between calls: its weights and Adam's moments."""
        return self._state_bytes * self._get_work(shape).parameters

    def estimate_peak_bytes(self, shape: Values) -> Column:
        """Bound a trial's memory in a call: its state, gradients, temporaries and activations."""
        work, layout = self._get_work(shape), self.spec.layout
        rows = np.maximum(shape["batch_size"], EVALUATION_CHUNK_ROWS)
        row_floats = work.activations + layout.length * layout.channels
        return _FLOAT_BYTES * (7 * work.parameters + 2 * row_floats * rows)

    @property
    def _state_bytes(self) -> int:
        return _FLOAT_BYTES + 2 * self._storage_bytes

    @property
    def _storage_bytes(self) -> int:
        return jnp.dtype(self.spec.policy.storage_dtype).itemsize

    def _get_work(self, sizes: Values) -> Work:
        floats = np.broadcast_arrays(*(np.asarray(one, np.float64) for one in sizes.values()))
        return self.spec.family.work(dict(zip(sizes, floats, strict=True)), self.spec.layout)

    def _count_ragged_weights(self, sizes: Values) -> Column:
        layers = self.spec.family.ragged_layers(sizes).values()
        return sum(math.prod(layer, start=1.0) for layer in layers)

    def _count_tiled_weights(self, sizes: Values) -> Column:
        layers = self.spec.family.ragged_layers(sizes).values()
        tile_counts = (
            ragged.count_tiles(outer * inner) * ragged.count_tiles(outputs)
            for outer, inner, outputs in layers
        )
        return sum(tile_counts) * float(ragged.TILE_SIZE**2)


def measure_slowdown(device: Device) -> float:
    """Time the operation that limits `device`, and return its ratio to `device.rates`."""
    if device.is_gpu:
        operand = jnp.ones(2**25)
        operation, expected = jax.jit(jnp.negative), 2 * operand.nbytes / device.rates.bandwidth
    else:
        operand = jax.device_put(np.ones((512, 512), np.float32))
        core_count = device.host_core_count
        flops = device.rates.flops * (core_count if device.mode == "cores" else 1)
        operation, expected = jax.jit(lambda array: array @ array), 2 * len(operand) ** 3 / flops

    def run_operations(count: int = 8) -> float:
        def run() -> None:
            jax.block_until_ready([operation(operand) for _ in range(count)])

        return min(timeit.repeat(run, number=1, repeat=3)) / count

    return run_operations() / expected
