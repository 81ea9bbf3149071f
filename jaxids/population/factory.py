"""Create a trainer from a family, a search space, data and options."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import jax
import numpy as np

from jaxids.models import candidates
from jaxids.models.family import Column, Family, Layout, Values, shape_covering
from jaxids.population.buckets import BucketPlan, Workload
from jaxids.population.cost_model import CostModel
from jaxids.population.data import TrainingData, pad_folds
from jaxids.population.devices import Device
from jaxids.population.fitness import Fitness
from jaxids.population.specs import Precision, TrainingSpec
from jaxids.population.successive_halving import Schedule
from jaxids.population.trainer import Trainer
from jaxids.space import Space

# Trial batch sizes fitted to fewer generations would suit those alone.
_SAMPLED_GENERATIONS, _MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE = 16, 512, 4096
_MIN_ALIGNED_FEATURES, _FEATURE_ALIGNMENT = 64, 8


class TrainerOptions(NamedTuple):
    """How to train, and how much. The sizes of the search decide the number of buckets."""

    device: Device
    layout: Layout
    schedule: Schedule = Schedule()
    trial_count: int = 1  # in a generation
    generation_count: int = 1
    max_seconds: float = math.inf  # for the whole search
    solver: str = "adam"
    l2: float = 0.0
    fitness: Fitness = Fitness()
    precision: Precision | None = None  # None is the device's default
    max_bucket_count: int | None = None
    max_feature_count: int = 0  # of the table that the data's columns were selected from


def create_trainer(
    family: Family, space: Space | Values, folds: Sequence[TrainingData], options: TrainerOptions
) -> Trainer:
    """Plan the buckets for `space`. Nothing is compiled yet.

    Args:
        family: The networks to train.
        space: A search space, or the columns of the only configurations that will be trained.
        folds: The data, from `build_training_data`. A search averages its scores over them.
        options: The device, the training settings and the size of the search.
    """
    workload = build_workload(
        family,
        space,
        options,
        epoch_rows=int(folds[0].epoch_rows),
        validation_rows=folds[0].validation.labels.size,
        fold_count=len(folds),
    )
    costs, feature_count = build_cost_model(family, options), int(folds[0].feature_count)
    extremes = workload.extremes or workload.sample
    parameter_counts = [np.max(family.parameters(extremes, options.layout))]
    if not family.structural:
        largest = shape_covering(costs.spec.get_sizes(extremes))
        parameter_counts.append(family.work(largest, options.layout).parameters)
    max_count: Column = np.float32(max(parameter_counts))
    folds = [fold._replace(max_parameter_count=max_count) for fold in folds]
    costs, feature_count = _pad_features(costs, workload, feature_count, options)
    return Trainer(costs, workload, pad_folds(folds, feature_count), options.max_bucket_count)


def plan_search(
    family: Family,
    space: Space | Values,
    options: TrainerOptions,
    epoch_rows: int,
    validation_rows: int,
    fold_count: int = 1,
) -> BucketPlan:
    """Plan as `create_trainer` would, without data. The plan estimates the search's time."""
    workload = build_workload(family, space, options, epoch_rows, validation_rows, fold_count)
    return BucketPlan(build_cost_model(family, options), workload, options.max_bucket_count)


def build_cost_model(family: Family, options: TrainerOptions) -> CostModel:
    device = options.device
    spec = TrainingSpec(
        family=family,
        layout=options.layout,
        solver=options.solver,
        l2=options.l2,
        fitness=options.fitness,
        precision=device.resolve_precision(options.precision),
        mode=device.mode,
        is_gpu=device.is_gpu,
    )
    return CostModel(spec, device)


def build_workload(
    family: Family,
    space: Space | Values,
    options: TrainerOptions,
    epoch_rows: int,
    validation_rows: int,
    fold_count: int,
) -> Workload:
    if isinstance(space, Space):
        trial_count, extremes = options.trial_count, candidates.corners(family, space)
        size = np.clip(_SAMPLED_GENERATIONS * trial_count, _MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE)
        sample = candidates.sample_space(family, space, trial_count * -(-int(size) // trial_count))
    else:
        trial_count, extremes, sample = len(space["batch_size"]), None, jax.device_get(space)
    return Workload(
        sample=sample,
        extremes=extremes,
        trial_count=trial_count,
        generation_count=options.generation_count,
        schedule=options.schedule,
        epoch_rows=epoch_rows,
        validation_rows=validation_rows,
        fold_count=fold_count,
        max_seconds=options.max_seconds,
    )


def _pad_features(
    costs: CostModel, workload: Workload, feature_count: int, options: TrainerOptions
) -> tuple[CostModel, int]:
    """Return the cost model for padded inputs, and their feature count.

    A GPU needs aligned rows. And another seed selects another number of columns, so padding to
    `max_feature_count` lets it reuse the executables. That is done if it costs less than compiling.
    """
    spec, layout = costs.spec, costs.spec.layout
    axis: Literal["length", "channels"] = (
        "channels" if layout.channels == feature_count else "length"
    )
    if (
        spec.mode != "fused"
        or not spec.family.pads_inputs
        or getattr(layout, axis) != feature_count
        or "feature_mask" in workload.sample
    ):
        return costs, feature_count

    def pad_to(count: int) -> tuple[CostModel, int]:
        if spec.is_gpu and count >= _MIN_ALIGNED_FEATURES:
            count += -count % _FEATURE_ALIGNMENT
        padded = spec._replace(layout=layout._replace(**{axis: count}), padded_axis=axis)
        return costs._replace(spec=padded), count

    selected, whole = pad_to(feature_count), pad_to(max(feature_count, options.max_feature_count))
    if selected[1] == whole[1]:
        return selected
    narrow, wide = (
        BucketPlan(one, workload, options.max_bucket_count) for one, _ in (selected, whole)
    )
    generation_count = min(
        workload.generation_count, workload.max_seconds / narrow.generation_seconds
    )
    padding_seconds = generation_count * (wide.generation_seconds - narrow.generation_seconds)
    return whole if padding_seconds < narrow.compile_seconds else selected
