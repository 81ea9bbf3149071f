"""The one object through which the rest of the package trains networks."""

import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxids.errors import InputError
from jaxids.models.candidates import take
from jaxids.models.family import Column, Params, Values
from jaxids.population import loop
from jaxids.population.buckets import COMPILE_WEIGHT, BucketPlan, Workload
from jaxids.population.cost_model import CostModel
from jaxids.population.data import TrainingData, count_epoch_steps, pad_folds, resize_array
from jaxids.population.devices import is_out_of_memory
from jaxids.population.executables import Signature, request_executable
from jaxids.population.executor import Executor
from jaxids.population.fitness import Score
from jaxids.population.objective import Objective
from jaxids.population.scheduling import run_jobs
from jaxids.population.trials import (
    EMPTY,
    Arrays,
    TrialBatch,
    Trials,
    add_prefix,
    export_trial,
    form_batches,
    format_array_name,
    import_batch,
    iterate_states,
    split_by_prefix,
)

MAX_SINGLE_CALL_SECONDS = 10.0


class Trainer:
    """Trains configurations of one space on one set of folds. Use `create_trainer` to make one."""

    def __init__(
        self,
        costs: CostModel,
        workload: Workload,
        folds: Sequence[TrainingData],
        max_bucket_count: int | None = None,
    ) -> None:
        self.spec, self.schedule = costs.spec, workload.schedule
        self._workload, self._max_bucket_count = workload, max_bucket_count
        self._device_identity = f"{costs.device.name}, {costs.device.mode}, {costs.device.memory}"
        self._plan_buckets(costs)
        self._executor = Executor(self.spec, workload.sample, folds)
        self.layout = self.spec.get_unpadded_layout(int(folds[0].feature_count))

    @property
    def fold_count(self) -> int:
        return len(self._executor.folds)

    def set_data(self, folds: Sequence[TrainingData]) -> None:
        """Train on `folds` from now on, such as the next shard of a table."""
        first = self._executor.folds[0]
        padded = pad_folds(folds, first.train.rows.shape[1])
        self._executor.set_folds(
            [one._replace(max_parameter_count=first.max_parameter_count) for one in padded]
        )

    def release_data(self) -> None:
        """Free the device's copy of the data. It is copied again if it is needed."""
        self._executor.get_data.cache_clear()

    def count_epoch_steps(self, values: Values, fold: int = 0) -> np.ndarray:
        return count_epoch_steps(self._executor.folds[fold].epoch_rows, values["batch_size"])

    def start_compiling(self) -> list[Future]:
        """Compile every bucket on the thread pool. In `cores` mode each compiles on first use."""
        is_eager = self.spec.mode == "fused" and self.plan.is_complete
        return [request_executable(one) for one in self.list_signatures()] if is_eager else []

    def list_signatures(self) -> list[Signature]:
        """Describe the executables that the workload needs, the slowest to compile first."""
        functions: list[Callable] = [
            self._executor.train_function,
            loop.init_trials,
            loop.evaluate_trials,
        ]
        functions += [loop.copy_trials] * (len(self.schedule.milestones) > 1)
        return [
            self._executor.get_signature(function, bucket, worker)
            for function in functions
            for bucket in self.plan.buckets
            for worker in dict.fromkeys(self._costs.device.workers)
        ]

    def init_trials(
        self, values: Values, last_steps: Column, seeds: Column = 0, fold: int = 0
    ) -> Trials:
        """Return untrained trials. Their weights are allocated when they first train.

        Args:
            values: A column for each hyper-parameter.
            last_steps: Each trial's planned step count, at which `anneal` reaches zero.
            seeds: Integers that, with the data's seed, decide initial weights and dropout.
            fold: The index of the data to train on.
        """
        zeros = np.zeros(len(values["batch_size"]), np.int32)
        extra = {"last_step": zeros + last_steps, "trial_seed": zeros + seeds}
        values = {**values, **{name: column.astype(np.int32) for name, column in extra.items()}}
        batches = form_batches(
            dict(enumerate(self.plan.assign_buckets(values))), values["last_step"]
        )
        scores = Score(*np.full((len(Score._fields), len(zeros)), np.nan, np.float32))
        return Trials(values, fold, zeros, scores, zeros.astype(bool), tuple(batches))

    def train_trials(
        self,
        trials: Trials,
        step_counts: Column,
        *,
        deadline: float = math.inf,
        evaluates: bool = False,
        releases: bool = False,
        on_trained: Callable[[int], None] = lambda trial_count: None,
    ) -> Trials:
        """Train each trial until it has taken `step_counts` steps in all.

        Args:
            deadline: A `time.monotonic` after which to return early, though never with no progress.
            evaluates: Whether to fill in `scores`. They are fetched together, at the end.
            releases: Whether to free each trial batch's state once it is evaluated.
            on_trained: Called, from any thread, with the size of each trial batch that is done.
        """
        targets = np.maximum(trials.step_counts, step_counts).astype(np.int32)
        is_pending = (targets > trials.step_counts) | (evaluates & ~trials.is_scored)
        jobs, workers = self._order_batches(trials, targets, is_pending), self._get_workers()
        waiting_bytes = self.fold_count * self.estimate_state_bytes(trials)
        offloads = not releases and waiting_bytes > self.resident_bytes
        data = {worker: self._executor.get_data(trials.fold, worker) for worker in workers}
        step_counts = trials.step_counts.copy()

        def run_batch(batch_index: int, worker: jax.Device, is_cancelled: threading.Event) -> tuple:
            def should_stop() -> bool:
                return is_cancelled.is_set() or time.monotonic() > deadline

            batch, indices, scores = jobs[batch_index], jobs[batch_index].filled_indices, None
            if batch_index >= len(workers) and should_stop():
                return batch, scores
            values = jax.device_put(take(trials.values, indices), worker)
            step_range = (step_counts[indices], targets[indices])
            seconds = self._estimate_batch_step(trials, batch)
            batch, step_counts[indices] = self._executor.train_batch(
                batch, values, data[worker], step_range, seconds, should_stop
            )
            is_complete = np.array_equal(step_counts[indices], targets[indices])
            if evaluates and is_complete and not is_cancelled.is_set():
                scores = self._executor.evaluate_batch(batch, values, data[worker])
            if len(workers) > 1:  # so that the next job goes to a worker that is really idle
                jax.block_until_ready((batch.state, scores))
            if scores is not None:
                on_trained(len(batch.members))
                if releases:
                    return None, scores
            if offloads:
                batch = batch._replace(state=jax.device_get(batch.state))
            return batch, scores

        results = run_jobs(run_batch, range(len(jobs)), workers)
        batches = [batch for batch in trials.batches if not is_pending[batch.members].any()]
        batches += [batch for batch, _ in results if batch is not None]
        is_scored = trials.is_scored & (step_counts == trials.step_counts)
        table = np.array(trials.scores)
        for batch, scores in zip(jobs, jax.device_get([one for _, one in results]), strict=True):
            if scores is not None:
                table[:, batch.members] = np.array(scores)[:, batch.indices != EMPTY]
                is_scored[batch.members] = True
        return Trials(
            trials.values, trials.fold, step_counts, Score(*table), is_scored, tuple(batches)
        )

    def evaluate_trials(self, trials: Trials) -> Trials:
        """Return `trials` with their `scores` on the validation rows up to date."""
        return self.train_trials(trials, trials.step_counts, evaluates=True)

    def predict_probabilities(self, trials: Trials) -> np.ndarray:
        """Return `[trials, validation rows, classes]`. An untrained trial's are NaN."""
        worker = self._costs.device.workers[0]
        weights = self._executor.folds[trials.fold].validation.weights
        shape = (len(trials.step_counts), weights.size, self.spec.layout.classes)
        probabilities = np.full(shape, np.nan, np.float32)
        for batch in trials.batches:
            if batch.state is not None:
                predict = self._executor.get_executable(
                    loop.predict_probabilities, batch.bucket, worker
                )
                arguments = (batch.state, take(trials.values, batch.filled_indices))
                stack = predict(
                    *jax.device_put(arguments, worker), self._executor.get_data(trials.fold, worker)
                )
                probabilities[batch.members] = jax.device_get(stack)[batch.indices != EMPTY]
        return probabilities[:, weights.ravel() > 0]

    def select_trials(self, trials: Trials, indices: Column) -> Trials:
        """Return the trials at `indices`, packed into few trial batches. A repeat is a copy."""
        indices = np.asarray(indices, int)
        columns = (trials.values, trials.step_counts, trials.scores, trials.is_scored)
        values, step_counts, scores, is_scored = jax.tree.map(lambda one: one[indices], columns)
        sources = {
            index: (batch, position) for index, batch, position in iterate_states(trials.batches)
        }
        buckets = {int(index): batch.bucket for batch in trials.batches for index in batch.members}
        batches: list[TrialBatch] = []
        for has_state in (False, True):
            selected = {
                new: buckets[old]
                for new, old in enumerate(indices.tolist())
                if old in buckets and (old in sources) == has_state
            }
            batches += form_batches(selected, values["last_step"])
        reused: set[int] = set()
        for batch_index, batch in enumerate(batches):
            if indices[batch.indices[0]] not in sources:
                continue
            located = [sources[index] for index in indices[batch.members]]
            source, positions = located[0][0], [position for _, position in located]
            is_one_source = all(one is source for one, _ in located)
            if is_one_source and id(source) not in reused and len(set(positions)) == len(positions):
                reused.add(id(source))  # relabelled in place, with no copy
                relabelled = np.full_like(batch.indices, EMPTY)
                relabelled[positions] = batch.members
                batches[batch_index] = source._replace(indices=relabelled)
            else:
                batches[batch_index] = self._executor.gather_batch(
                    batch, located, self._get_workers()[0]
                )
        return Trials(values, trials.fold, step_counts, scores, is_scored, tuple(batches))

    def extract_params(self, trials: Trials, index: int) -> Params:
        """Return the Flax params of the trained trial at `index`, on the host and unpadded."""
        return self.unpad_params(self.export_weights(trials, index), take(trials.values, index))

    def export_weights(self, trials: Trials, index: int) -> Arrays:
        """Return the weights of the trained trial at `index`, for `unpad_params`."""
        _, batch, position = next(one for one in iterate_states(trials.batches) if one[0] == index)
        return export_trial(self.spec, batch, position, take(trials.values, index), ["weights"])

    def unpad_params(self, weights: Arrays, values: Values) -> Params:
        """Convert the exported `weights` of a trial with the scalar `values` to its Flax params."""
        shapes = flatten_dict(
            self.spec.family.get_param_shapes(values, self.layout), sep=loop.PATH_SEPARATOR
        )
        params = {
            path: resize_array(weights[format_array_name("weights", path)], shape.shape)
            for path, shape in shapes.items()
        }
        return unflatten_dict(params, sep=loop.PATH_SEPARATOR)

    def export_state(self, trials: Trials) -> Arrays:
        """Return what training has changed, in a form that any plan of buckets can import."""
        arrays = {"step_counts": trials.step_counts, "is_scored": trials.is_scored}
        arrays["scores"] = np.array(trials.scores)
        arrays["buckets"] = np.full_like(trials.step_counts, -1)
        for batch in trials.batches:  # only so that a resume on this device rounds alike
            arrays["buckets"][batch.members] = self.plan.buckets.index(batch.bucket)
        for index, batch, position in iterate_states(trials.batches):
            arrays |= add_prefix(
                index, export_trial(self.spec, batch, position, take(trials.values, index))
            )
        return arrays

    def import_state(self, trials: Trials, arrays: Mapping[str, np.ndarray]) -> Trials:
        """Bring the result of `init_trials` to the state that `export_state` returned."""
        step_counts, scores = arrays["step_counts"].astype(np.int32), Score(*arrays["scores"])
        trials = trials._replace(
            step_counts=step_counts, scores=scores, is_scored=arrays["is_scored"]
        )
        exported = {
            int(name): one for name, one in split_by_prefix(arrays).items() if name.isdigit()
        }
        buckets = self.plan.assign_buckets(trials.values, arrays.get("buckets"))
        last_steps = trials.values["last_step"]
        untrained = set(np.flatnonzero(step_counts == 0).tolist()) - exported.keys()
        batches = form_batches({index: buckets[index] for index in sorted(untrained)}, last_steps)
        for batch in form_batches(
            {index: buckets[index] for index in sorted(exported)}, last_steps
        ):
            init = self._executor.get_signature(
                loop.init_trials, batch.bucket, self._costs.device.workers[0]
            )
            batches.append(
                import_batch(self.spec, batch, init.get_result_shapes(), trials, exported)
            )
        return trials._replace(batches=tuple(batches))

    def estimate_seconds(self, values: Values, step_counts: Column) -> float:
        """Estimate the wall time to train and evaluate `values` on one fold, without compiling."""
        trials = self.init_trials(values, step_counts)
        seconds = sum(
            self._estimate_batch_step(trials, batch)
            * trials.values["last_step"][batch.members].max()
            + batch.bucket.trial_batch_size
            * self._costs.estimate_overhead(
                batch.bucket.shape,
                self.spec.get_sizes(take(values, batch.members[0])),
                batch.bucket.is_ragged,
                self._workload.validation_rows,
            )
            for batch in trials.batches
        )
        return float(seconds) / min(len(self._get_workers()), len(trials.batches))

    def estimate_state_bytes(self, trials: Trials) -> float:
        return sum(
            batch.bucket.trial_batch_size * self._costs.estimate_state_bytes(batch.bucket.shape)
            for batch in trials.batches
        )

    @property
    def resident_bytes(self) -> float:
        """The device memory for trials that wait. Beyond it their states move to the host."""
        memory = self._costs.device.memory
        return min(memory / 4, (memory - self._estimate_peak_bytes()) / 2)

    def build_objective(self) -> Objective | None:
        """Return a traceable scorer, if a generation has one bucket and suits one call."""
        (bucket, *others), (worker, *other_workers) = self.plan.buckets, self._costs.device.workers
        state_bytes = self._costs.estimate_state_bytes(bucket.shape)
        if (
            self.spec.mode != "fused"
            or others
            or other_workers
            or self.plan.generation_seconds > MAX_SINGLE_CALL_SECONDS
            or self.fold_count * self._workload.trial_count * state_bytes > self.resident_bytes
        ):
            return None
        folds = [self._executor.get_data(fold, worker) for fold in range(self.fold_count)]
        return Objective(self.spec, bucket, self.schedule, folds)

    def reduce_batch_size(self, error: Exception) -> None:
        """Replan for half the memory if `error` is out-of-memory, and otherwise raise it.

        Existing `Trials` are invalid afterwards.
        """
        if not is_out_of_memory(error):
            raise error
        device = self._costs.device
        minimum = self.plan.min_memory
        if device.memory <= minimum:
            raise InputError(
                f"{device.name} ran out of memory for a single network. Close other programs "
                "that use it, and resume; or narrow tune.space."
            ) from error
        used = self._estimate_peak_bytes() * (2 if device.mode == "fused" else len(device.workers))
        self._limit_memory(max(minimum, int(min(device.memory, used) / 2)))

    def replan_for(self, values: Values, epochs: int, is_forced: bool = False) -> bool:
        """Plan for `epochs` of `values` alone, if that repays its compile time or `is_forced`.

        Returns whether the plan changed, after which existing `Trials` are invalid.
        """
        workload = self._workload._replace(
            sample=values,
            extremes=None,
            trial_count=len(values["batch_size"]),
            schedule=self.schedule._replace(epochs=epochs),
        )
        plan = BucketPlan(self._costs, workload, self._max_bucket_count)
        if not is_forced:
            current = self.estimate_seconds(values, epochs * self.count_epoch_steps(values))
            saved = workload.generation_count * (current - plan.generation_seconds)
            if saved < COMPILE_WEIGHT * plan.compile_seconds:
                return False
        self._workload, self.plan = workload, plan
        return True

    def export_memory_limit(self) -> dict[str, Any]:
        return {"device": self._device_identity, "memory": self._costs.device.memory}

    def import_memory_limit(self, metadata: Mapping[str, Any]) -> None:
        """Apply what `reduce_batch_size` learned in an earlier process, on the same device."""
        if (
            metadata.get("device") == self._device_identity
            and metadata["memory"] < self._costs.device.memory
        ):
            self._limit_memory(metadata["memory"])

    def _limit_memory(self, memory: int) -> None:
        self._plan_buckets(self._costs._replace(device=self._costs.device._replace(memory=memory)))

    def _plan_buckets(self, costs: CostModel) -> None:
        self._costs, self.plan = costs, BucketPlan(costs, self._workload, self._max_bucket_count)

    def _get_workers(self) -> Sequence[jax.Device]:
        device = self._costs.device
        if device.mode == "fused":
            return device.workers
        return device.workers[: int(device.memory // self._estimate_peak_bytes())]  # cores share it

    def _estimate_peak_bytes(self) -> float:
        estimate = self._costs.estimate_peak_bytes
        return max(one.trial_batch_size * estimate(one.shape) for one in self.plan.buckets)

    def _estimate_batch_step(self, trials: Trials, batch: TrialBatch) -> float:
        sizes = self.spec.get_sizes(take(trials.values, batch.filled_indices))
        return len(batch.indices) * float(
            np.mean(self._costs.estimate_trial_step(batch.bucket, sizes))
        )

    def _order_batches(
        self, trials: Trials, targets: np.ndarray, is_pending: np.ndarray
    ) -> list[TrialBatch]:
        """Longest first, but one of each bucket early, so that cores never await one compile."""
        remaining = targets - trials.step_counts
        batches = sorted(
            (batch for batch in trials.batches if is_pending[batch.members].any()),
            key=lambda one: -self._estimate_batch_step(trials, one) * remaining[one.members].max(),
        )
        first_batches = {batch.bucket: batch for batch in reversed(batches)}
        # Started batches go before all others, so that a pause leaves few states to store.
        return sorted(
            batches, key=lambda one: (one.state is None, one is not first_batches[one.bucket])
        )
