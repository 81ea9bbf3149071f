"""Partition a search space into buckets, once, before the first generation.

More buckets pad less, but each compiles and pays its own kernel launches. A greedy k-d tree splits
a sample of the space while the cost model predicts a gain over the whole search. The plan is a
pure function of its inputs, so a resumed run and a run with another seed make the same one.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxids.errors import InputError
from jaxids.models.candidates import take
from jaxids.models.family import Column, Shape, Values
from jaxids.population.cost_model import CostModel
from jaxids.population.data import count_epoch_steps, round_up
from jaxids.population.specs import Bucket
from jaxids.population.successive_halving import Schedule

_MAX_BUCKET_COUNTS = {"fused": 32, "cores": 64}
_MAX_PLANNED_STRUCTURES = 16
_SPLIT_QUANTILES = (0.125, 0.25, 0.375, 0.5, 0.625, 0.75)
_SLICE_ROWS = (32, 64, 128)
_MAX_SEGMENT_STEPS = 16
# Tensor cores and vector units need aligned rows. Smaller sizes count taps or layers.
_ALIGNMENT, _MIN_ALIGNED_SIZE = 8, 16
# A bucket must save this multiple of its compile time, since a swarm may never visit it.
COMPILE_WEIGHT = 3.0


class Workload(NamedTuple):
    """What a trainer will be asked to train."""

    sample: Values  # whole generations of `trial_count` configurations
    extremes: Values | None  # they need the space's largest sizes; None if `sample` is exhaustive
    trial_count: int
    generation_count: int
    schedule: Schedule
    epoch_rows: int
    validation_rows: int
    fold_count: int = 1
    max_seconds: float = math.inf


class _Region(NamedTuple):
    """A leaf of the tree, with the cheapest bucket for it."""

    members: np.ndarray  # indices into the sample
    bounds: dict[str, int]
    bucket: Bucket
    seconds: float  # in one generation, on one worker


class BucketPlan:
    """The buckets of a workload.

    Attributes:
        buckets: Those known in advance. A space with very many structures gets more on demand.
        generation_seconds: The estimated wall time of one generation.
        compile_seconds: The estimated wall time to compile `buckets`.
        is_complete: Whether the structures are few enough for `buckets` to be compiled in advance.
        min_memory: The lowest memory limit, in bytes, for which the workload can be planned.
    """

    def __init__(self, costs: CostModel, workload: Workload, max_count: int | None = None) -> None:
        self._costs, self._workload, spec = costs, workload, costs.spec
        self._max_count = max_count or _MAX_BUCKET_COUNTS[spec.mode]
        sample_size = len(workload.sample["batch_size"])
        generations = np.arange(sample_size) // workload.trial_count
        # Rounded, because the row count varies with the seed.
        epoch_rows = round_up(workload.epoch_rows, 2)
        epoch_steps = count_epoch_steps(epoch_rows, workload.sample["batch_size"])
        order = np.lexsort((-epoch_steps, generations))
        self._sample, self._generations = take(workload.sample, order), generations[order]
        self._step_counts = workload.schedule.epochs * epoch_steps[order].astype(np.float64)
        self._sizes = spec.get_sizes(self._sample)
        self._promotion_draws = np.random.default_rng(0).random(sample_size)

        self._structures = self._group_by_structure(self._sample)
        self.is_complete = len(self._structures) <= _MAX_PLANNED_STRUCTURES
        planned = list(self._structures)[:: -(-len(self._structures) // _MAX_PLANNED_STRUCTURES)]
        roots = [self._create_root(structure) for structure in planned]
        regions = self._split_regions(roots) if self.is_complete else roots
        self.buckets = list(dict.fromkeys(map(self._finish_bucket, regions)))
        self.min_memory = math.ceil(
            max(costs.estimate_peak_bytes(one.bucket.shape) for one in roots)
        )

        planned_share = len(planned) / len(self._structures)
        seconds = self._sum_seconds(regions) / planned_share
        self.generation_seconds = seconds * workload.epoch_rows / float(epoch_rows)
        self.compile_seconds = self._estimate_compile_seconds()
        if not self.is_complete:  # the sample's structures are spread over its generations
            self.generation_seconds += self.compile_seconds / planned_share / (generations[-1] + 1)

    def assign_buckets(self, values: Values, preferred: np.ndarray | None = None) -> list[Bucket]:
        """Return a bucket that holds each configuration in `values`.

        That is the cheapest one, unless the trial can use an empty index in another's trial batch.
        `preferred` are indices into `buckets` that are kept wherever they fit.
        """
        sizes, structural = self._costs.spec.get_sizes(values), self._costs.spec.family.structural
        for structure in self._group_by_structure(values):
            shapes = (tuple(one.shape[name] for name in structural) for one in self.buckets)
            if structure not in shapes:
                self.buckets.append(self._finish_bucket(self._create_root(structure)))
        seconds = np.stack([self._estimate_trial_steps(bucket, sizes) for bucket in self.buckets])
        if np.isinf(seconds.min(axis=0)).any():
            raise ValueError(
                "A configuration is outside the space that the trainer was created for."
            )
        if preferred is not None:
            seconds[np.isfinite(seconds) & (np.arange(len(seconds))[:, None] == preferred)] = 0
        choices = seconds.argmin(axis=0)
        if preferred is None:
            self._merge_partial_batches(choices, seconds, values["batch_size"])
        return [self.buckets[index] for index in choices]

    def _merge_partial_batches(
        self, choices: np.ndarray, seconds: np.ndarray, batch_sizes: np.ndarray
    ) -> None:
        """Update `choices` to merge partial trial batches into the empty indices of others."""
        capacities = [bucket.trial_batch_size for bucket in self.buckets]
        order, partial = np.argsort(batch_sizes, kind="stable"), {}  # the most steps first
        for index, capacity in enumerate(capacities):
            members = order[choices[order] == index].tolist()
            if remainder := len(members) % capacity:
                partial[index] = members[-remainder:]
        for source in sorted(partial, key=lambda index: len(partial[index]) / capacities[index]):
            merged = {index: list(members) for index, members in partial.items() if index != source}
            for trial in partial[source]:
                options = {
                    index: seconds[index, trial]
                    for index, members in merged.items()
                    if len(members) < capacities[index]
                    and batch_sizes[members[0]] <= batch_sizes[trial]
                }
                if math.isinf(min(options.values(), default=math.inf)):
                    break
                merged[min(options, key=options.__getitem__)].append(trial)
            else:
                partial = merged
        for index, members in partial.items():
            choices[members] = index

    def _group_by_structure(self, values: Values) -> dict[tuple, np.ndarray]:
        names, count = self._costs.spec.family.structural, len(values["batch_size"])
        structures = np.array([values[name] for name in names], int).reshape(len(names), count).T
        return {
            structure: np.flatnonzero((structures == structure).all(axis=1))
            for structure in sorted(set(map(tuple, structures.tolist())))
        }

    def _create_root(self, structure: tuple) -> _Region:
        # A structure that the sample lacks is planned like one rare configuration.
        members = self._structures.get(structure, np.arange(1))
        spec, extremes = self._costs.spec, self._workload.extremes or take(self._sample, members)
        fixed = dict(zip(spec.family.structural, structure, strict=True))
        bounds = {
            name: int(np.max(size)) for name, size in spec.get_sizes({**extremes, **fixed}).items()
        }
        (region,) = self._build_regions(members, [(np.ones(len(members), bool), bounds)])
        if math.isinf(region.seconds):
            needed, limit = self._costs.estimate_peak_bytes(bounds), self._costs.device.memory
            raise InputError(
                f"The largest network needs about {needed / 1e6:,.0f} MB, but the limit is "
                f"{limit / 1e6:,.0f} MB. Raise --memory, or narrow tune.space."
            )
        return region

    def _split_regions(self, regions: list[_Region]) -> list[_Region]:
        workload, regions = self._workload, list(regions)
        splits = [self._find_split(region) for region in regions]
        while len(regions) < self._max_count:
            within_budget = max(1, workload.max_seconds / self._sum_seconds(regions))
            generation_count = min(
                workload.generation_count, 2 ** round(np.log2(min(within_budget, 2**30)))
            )
            gains = [
                generation_count * (self._sum_seconds([region]) - self._sum_seconds(split))
                - COMPILE_WEIGHT * self._costs.estimate_compile_seconds(split[0].bounds)
                for region, split in zip(regions, splits, strict=True)
            ]
            if gains[index := int(np.argmax(gains))] <= 0 or len(splits[index]) == 1:
                break
            del regions[index]
            children = splits.pop(index)
            regions += children
            splits += map(self._find_split, children)
        return regions

    def _find_split(self, region: _Region) -> Sequence[_Region]:
        """Return the cheapest two halves of `region`, or `region` alone if it cannot be split."""
        sides = []
        for name, column in take(self._sizes, region.members).items():
            thresholds = np.quantile(column, _SPLIT_QUANTILES, method="lower")
            for threshold in np.unique(_align(thresholds)).tolist():
                if not (is_low := column <= threshold).all():
                    sides += [(is_low, region.bounds | {name: threshold}), (~is_low, region.bounds)]
        if not sides or self._max_count == 1:
            return [region]
        pairs = itertools.batched(self._build_regions(region.members, sides), 2)
        return min(pairs, key=self._sum_seconds)

    def _estimate_trial_steps(self, bucket: Bucket, sizes: Values) -> np.ndarray:
        """Return the seconds of a step of each trial in `bucket`; infinite if it does not fit."""
        fits = True
        for name, size in bucket.shape.items():
            is_structural = name in self._costs.spec.family.structural
            fits = fits & (sizes[name] == size if is_structural else sizes[name] <= size)
        return np.where(fits, self._costs.estimate_trial_step(bucket, sizes), np.inf)

    def _build_regions(
        self, members: np.ndarray, subsets: Sequence[tuple[np.ndarray, dict[str, int]]]
    ) -> list[_Region]:
        """Choose the cheapest bucket for each pair of a mask over `members` and size bounds."""
        workload, spec = self._workload, self._costs.spec
        masks, sizes = np.stack([mask for mask, _ in subsets]), take(self._sizes, members)
        shapes = {
            name: np.array([[bounds[name]] for _, bounds in subsets]) for name in sorted(sizes)
        }
        for name in shapes.keys() - set(spec.family.structural):
            if workload.extremes is None:
                shapes[name] = np.max(masks * sizes[name], axis=1, keepdims=True)
            if spec.is_gpu:
                shapes[name] = _align(shapes[name])
        options, seconds = zip(*self._estimate_options(members, masks, shapes), strict=True)
        sampled_generations = self._generations[-1] + 1
        regions = []
        for index, (mask, bounds) in enumerate(subsets):
            best = int(np.argmin([column[index] for column in seconds]))
            shape = Shape({name: int(column[index, 0]) for name, column in shapes.items()})
            bucket = options[best]._replace(shape=shape)
            total = workload.fold_count * float(seconds[best][index]) / sampled_generations
            regions.append(_Region(members[mask], bounds, bucket, total))
        return regions

    def _estimate_options(
        self, members: np.ndarray, masks: np.ndarray, shapes: Values
    ) -> Iterator[tuple[Bucket, np.ndarray]]:
        """Yield each way to execute the `shapes`, with the seconds of each row of `masks`."""
        costs, schedule = self._costs, self._workload.schedule
        sizes, step_counts = take(self._sizes, members), self._step_counts[members]
        # Half of the memory is left for the trials that wait between milestones.
        memory_limits = np.ceil(
            np.ravel(costs.device.memory // costs.estimate_peak_bytes(shapes)) / 2
        )
        evaluated_rows = round_up(self._workload.validation_rows, 2) * (
            schedule.epochs if schedule.patience else 1
        )
        rungs = []
        for trial_share, step_share in schedule.get_rung_shares():
            is_active = masks & (self._promotion_draws[members] < trial_share)
            rungs.append((is_active, self._rank_in_generation(members, is_active), step_share))
        max_size = max(1, min(memory_limits.max(), rungs[0][1].max() + 1))
        for option, is_allowed in self._list_options(shapes["batch_size"].ravel(), int(max_size)):
            step = costs.estimate_step(shapes, sizes, option.slice_rows, option.is_ragged)
            overhead = costs.estimate_overhead(shapes, sizes, option.is_ragged, evaluated_rows)
            size, seconds = option.trial_batch_size, np.zeros(masks.shape)
            for is_active, ranks, step_share in rungs:
                # A trial batch runs as long as its first trial, which has the most steps.
                is_first, steps = is_active & (ranks % size == 0), step_share * step_counts
                seconds += is_first * (
                    steps * (step.launch + size * step.per_trial) + size * overhead
                )
            yield option, np.where(is_allowed & (size <= memory_limits), seconds.sum(1), np.inf)

    def _list_options(
        self, batch_sizes: np.ndarray, max_size: int
    ) -> Iterator[tuple[Bucket, Column]]:
        """Yield buckets without a shape, and which of the `batch_sizes` may use each."""
        spec, device = self._costs.spec, self._costs.device
        if spec.mode == "fused":
            share = -(-self._workload.trial_count // len(device.workers))
            sizes = np.minimum(round_up(np.arange(1, min(max_size, share) + 1), 4), max_size)
            yield from ((Bucket(Shape(), size), True) for size in np.unique(sizes).tolist())
            return
        max_rows = spec.family.max_slice_rows
        yield Bucket(Shape()), batch_sizes <= (max_rows or math.inf)
        for rows in sorted({max_rows, *(rows for rows in _SLICE_ROWS if rows < max_rows)} - {0}):
            yield Bucket(Shape(), slice_rows=rows), batch_sizes > rows
        if spec.family.ragged_layers(self._sizes) and spec.precision == "float32":
            yield Bucket(Shape(), is_ragged=True), True

    def _rank_in_generation(self, members: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """Count for each of `members` the earlier ones of its generation in each of `masks`."""
        earlier, generations = np.cumsum(masks, axis=1) - masks, self._generations[members]
        return masks * (earlier - earlier[:, np.searchsorted(generations, generations)])

    def _finish_bucket(self, region: _Region) -> Bucket:
        """Choose `segment_steps`. A segment amortizes a call, but overruns each milestone."""
        bucket, first_milestone = region.bucket, self._workload.schedule.milestones[0]
        if self._costs.spec.mode == "cores":
            return bucket
        step_count = first_milestone.get_step_counts(np.median(self._step_counts[region.members]))
        seconds = bucket.trial_batch_size * self._costs.estimate_trial_step(bucket, bucket.shape)
        limit = np.clip(min(step_count / 8, 1 / seconds), 1, _MAX_SEGMENT_STEPS)
        return bucket._replace(segment_steps=2 ** int(np.log2(limit)))

    def _sum_seconds(self, regions: Sequence[_Region]) -> float:
        worker_count = min(len(self._costs.device.workers), self._workload.trial_count)
        return sum(region.seconds for region in regions) / worker_count

    def _estimate_compile_seconds(self) -> float:
        shapes = [bucket.shape for bucket in self.buckets]
        latency = max(map(self._costs.estimate_compile_latency, shapes))
        return float(max(latency, sum(map(self._costs.estimate_compile_seconds, shapes))))


def _align(sizes: np.ndarray) -> np.ndarray:
    return np.where(sizes < _MIN_ALIGNED_SIZE, sizes, -(-sizes // _ALIGNMENT) * _ALIGNMENT)
