"""Run the training loop's executables on trial batches. Only `Trainer` uses this."""

import functools
import threading
from collections.abc import Callable, Sequence

import jax
import numpy as np

from jaxids.models.candidates import take
from jaxids.models.family import Values
from jaxids.population import loop
from jaxids.population.data import TrainingData
from jaxids.population.executables import Signature, get_executable
from jaxids.population.fitness import Score
from jaxids.population.specs import Bucket, TrainingSpec
from jaxids.population.trials import EMPTY, TrialBatch

SEGMENT_SECONDS = 2.0
"""The most estimated work to enqueue before the host checks for a deadline or a signal."""


class Executor:
    def __init__(self, spec: TrainingSpec, sample: Values, folds: Sequence[TrainingData]) -> None:
        """`sample` gives the names and dtypes of the trials' values."""
        self._spec, self._sample = spec, sample
        # A GPU asks the host at each turn of a run-time loop, so its calls have a fixed length.
        self.train_function = loop.train_segment if spec.mode == "fused" else loop.train_until
        self.get_signature = functools.cache(self._describe_call)
        self._queue = threading.local()
        self.set_folds(folds)

    def set_folds(self, folds: Sequence[TrainingData]) -> None:
        self.folds = folds
        self.get_data = functools.cache(lambda fold, worker: jax.device_put(folds[fold], worker))

    def get_executable(self, function: Callable, bucket: Bucket, worker: jax.Device) -> Callable:
        return get_executable(self.get_signature(function, bucket, worker))

    def train_batch(
        self,
        batch: TrialBatch,
        values: Values,
        data: TrainingData,
        step_range: tuple[np.ndarray, np.ndarray],
        step_seconds: float,
        should_stop: Callable[[], bool],
    ) -> tuple[TrialBatch, np.ndarray]:
        """Enqueue the training of `batch` where `data` is, and return it with its step counts.

        Args:
            values: On the device, in the order of `batch.indices`.
            step_range: The steps taken and the steps to reach, each `[trial_batch_size]`.
            step_seconds: The estimated time of one step.
            should_stop: Asked after each `SEGMENT_SECONDS` of estimated work.
        """
        bucket, worker, (current, targets) = batch.bucket, data.seed.device, step_range
        if batch.state is None:
            state = self.get_executable(loop.init_trials, bucket, worker)(values, data)
        else:
            state = jax.device_put(batch.state, worker)
        stride = bucket.segment_steps * max(
            1, int(SEGMENT_SECONDS / step_seconds / bucket.segment_steps)
        )
        while step_count := min(stride, (targets - current).max()):
            train = self.get_executable(self.train_function, bucket, worker)
            current = np.minimum(current + step_count, targets).astype(np.int32)
            limits = jax.device_put(np.where(batch.indices == EMPTY, 0, current), worker)
            is_fixed = self.train_function is loop.train_segment
            for _ in range(-(-step_count // bucket.segment_steps) if is_fixed else 1):
                state = train(state, values, limits, data)
            self._limit_queue(state, step_count * step_seconds)
            if should_stop():
                break
        return batch._replace(state=state), current

    def evaluate_batch(self, batch: TrialBatch, values: Values, data: TrainingData) -> Score:
        evaluate = self.get_executable(loop.evaluate_trials, batch.bucket, data.seed.device)
        return evaluate(batch.state, values, data)

    def gather_batch(
        self, batch: TrialBatch, sources: Sequence[tuple[TrialBatch, int]], worker: jax.Device
    ) -> TrialBatch:
        """Copy each member's state from its batch and position in `sources`."""
        copy = self.get_executable(loop.copy_trials, batch.bucket, worker)
        first = sources[0][0].state
        state = jax.device_put(first, worker)
        for source in {id(source): source for source, _ in sources}.values():
            positions = np.full(len(batch.indices), EMPTY, np.int32)
            positions[: len(sources)] = [at if one is source else EMPTY for one, at in sources]
            state = copy(state, *jax.device_put((source.state, positions), worker))
        is_offloaded = first is not None and isinstance(first.step, np.ndarray)
        return batch._replace(state=jax.device_get(state) if is_offloaded else state)

    def _limit_queue(self, state: loop.TrialState, seconds: float) -> None:
        """Wait for the device after about a segment, so that the host's clock follows it."""
        self._queue.seconds = getattr(self._queue, "seconds", 0.0) + seconds
        if self._queue.seconds >= SEGMENT_SECONDS / 2:
            self._queue.seconds = 0.0
            state.step.block_until_ready()

    def _describe_call(self, function: Callable, bucket: Bucket, worker: jax.Device) -> Signature:
        integers = np.zeros(bucket.trial_batch_size, np.int32)
        values = take(self._sample, integers) | {"last_step": integers, "trial_seed": integers}
        static, data = (self._spec, bucket), self.folds[0]
        state = Signature.describe(loop.init_trials, static, (values, data), worker)
        if function is loop.init_trials:
            return state
        if function is loop.copy_trials:
            return Signature.describe(function, (), (state, state, integers), worker)
        if function is self.train_function:
            return Signature.describe(
                function, static, (state, values, integers, data), worker, (0,)
            )
        return Signature.describe(function, static, (state, values, data), worker)
