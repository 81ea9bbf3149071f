"""The host's record of a set of trials, and its portable form for checkpoints."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxids.models.candidates import take
from jaxids.models.family import Values
from jaxids.population import loop, ragged
from jaxids.population.data import resize_array
from jaxids.population.fitness import Score
from jaxids.population.loop import TrialState
from jaxids.population.solver import Parameter
from jaxids.population.specs import Bucket, TrainingSpec

Arrays = dict[str, np.ndarray]
"""Host arrays by name. A trial's are named `FIELD/PATH`, such as `weights/dense1/kernel`."""

EMPTY = -1


class TrialBatch(NamedTuple):
    bucket: Bucket
    indices: np.ndarray  # [trial_batch_size], into `Trials`, or `EMPTY`
    state: TrialState | None = None  # None until it first trains

    @property
    def members(self) -> np.ndarray:
        return self.indices[self.indices != EMPTY]

    @property
    def filled_indices(self) -> np.ndarray:
        """`indices`, with a member in place of each `EMPTY`."""
        return np.where(self.indices == EMPTY, self.indices.max(), self.indices)


class Trials(NamedTuple):
    """Each array has one element for each trial. Training invalidates the `Trials` it is given."""

    values: Values  # those that decide no size may be replaced between calls
    fold: int
    step_counts: np.ndarray
    scores: Score  # of the last evaluation
    is_scored: np.ndarray  # whether that evaluation was at `step_counts`
    batches: tuple[TrialBatch, ...]  # a trial whose state was released is in none


def form_batches(buckets: Mapping[int, Bucket], priorities: np.ndarray) -> list[TrialBatch]:
    """Batch the trial indices in `buckets`. Trials of similar `priorities` share a batch."""
    groups = defaultdict(list)
    for index in sorted(buckets, key=lambda index: -priorities[index]):
        groups[buckets[index]].append(index)
    batches = []
    for bucket, members in groups.items():
        padding = [EMPTY] * (-len(members) % bucket.trial_batch_size)
        rows = np.reshape(members + padding, (-1, bucket.trial_batch_size))
        batches += [TrialBatch(bucket, row) for row in rows]
    return batches


def iterate_states(batches: Iterable[TrialBatch]) -> Iterator[tuple[int, TrialBatch, int]]:
    """Yield the index, the batch and the position in it of each trial that has a state."""
    for batch in batches:
        if batch.state is not None:
            for position in np.flatnonzero(batch.indices != EMPTY).tolist():
                yield int(batch.indices[position]), batch, position


def format_array_name(field: str, path: str) -> str:
    # A checkpoint joins names with hyphens, so one inside a layer's name is a separator there too.
    return f"{field}/{path}".replace("-", "/")


def export_trial(
    spec: TrainingSpec,
    batch: TrialBatch,
    position: int,
    values: Values,
    fields: Sequence[str] = Parameter._fields,
) -> Arrays:
    """Copy one trial's `fields` to the host, in float32 and in the layout of its Flax params."""
    assert batch.state is not None
    ragged_sizes = loop.get_ragged_sizes(spec, batch.bucket, spec.get_sizes(values))
    arrays = {}
    for path, parameter in batch.state.parameters.items():
        for field in fields:
            if (stack := getattr(parameter, field)) is None:
                continue
            array = jax.device_get(stack)[position]
            if sizes := ragged_sizes.get(path):
                array = ragged.unpack_weights(array, np.array(sizes))
                # A constant outer size of 1 stands for a kernel with one input axis.
                array = array[0] if type(sizes[0]) is int else array
            arrays[format_array_name(field, path)] = array.astype(np.float32)
    return arrays


def import_batch(
    spec: TrainingSpec,
    batch: TrialBatch,
    shapes: TrialState,
    trials: Trials,
    exported: Mapping[int, Arrays],
) -> TrialBatch:
    """Give `batch` a state of `shapes` from `exported` trials, whatever their padding was."""
    state = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    state.step[:] = trials.step_counts[batch.filled_indices]
    ragged_shapes = loop.get_ragged_sizes(spec, batch.bucket, batch.bucket.shape)
    for position, index in enumerate(batch.filled_indices.tolist()):
        for path, field in itertools.product(state.parameters, Parameter._fields):
            # A layer beyond the trial's depth may be absent, and is zero.
            if (array := exported[index].get(format_array_name(field, path))) is None:
                continue
            if shape := ragged_shapes.get(path):
                array = resize_array(array.reshape(-1, *array.shape[-2:]), shape)
                array = loop.pack_kernel(
                    spec, batch.bucket, path, array, take(trials.values, index)
                )
            stack = getattr(state.parameters[path], field)
            stack[position] = resize_array(array, stack.shape[1:])
    return batch._replace(state=state)


def add_prefix(prefix: object, arrays: Mapping[str, np.ndarray]) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def split_by_prefix(arrays: Mapping[str, np.ndarray]) -> defaultdict[str, Arrays]:
    """Invert `add_prefix` for every prefix in `arrays`."""
    groups: defaultdict[str, Arrays] = defaultdict(dict)
    for full_name, array in arrays.items():
        prefix, _, name = full_name.partition("/")
        groups[prefix][name] = array
    return groups
