"""The arrays that every trial of a population trains on and is evaluated on."""

from collections.abc import Sequence
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxids.data.parts import Part
from jaxids.models import noise
from jaxids.models.family import Column

EVALUATION_CHUNK_ROWS = 256
# Row counts differ between seeds and folds. Rounding them up lets those share executables.
_ROW_COUNTS_PER_OCTAVE = 4


class Examples(NamedTuple):
    rows: Array  # [rows, features]
    windows: Array  # [..., window] indices into `rows`
    labels: Array  # [...]
    weights: Array  # [...]

    def take(self, index: Array) -> tuple[Array, Array, Array]:
        """Gather inputs `[n, window, features]`, labels and weights."""
        windows, labels, weights = (_gather(column, index) for column in self[1:])
        return _gather(self.rows, windows), labels, weights


class TrainingData(NamedTuple):
    """The run-time inputs of training. Changing a scalar here compiles nothing."""

    train: Examples
    validation: Examples  # in chunks, padded with examples of weight zero
    order: Array  # a fixed permutation of the training examples
    example_count: Array  # in `train` and `order`, without padding
    feature_count: Array  # without padding
    epoch_rows: Array
    seed: Array
    class_shares: Array  # [classes], of the training weight
    fitted: Array | None  # see `Family.fit`
    max_parameter_count: Array  # in the space; a trial's complexity is its share of it

    def get_batch(
        self, step: Array, batch_size: Array, padded_size: int, first_row: ArrayLike = 0
    ) -> tuple[Array, Array]:
        """Return the example indices of `step`, and which are not padding; both `[padded_size]`."""
        epoch, batch = jnp.divmod(step, count_epoch_steps(self.epoch_rows, batch_size))
        row = jnp.arange(padded_size) + first_row
        position = batch * batch_size + row
        is_unpadded = (row < batch_size) & (position < self.epoch_rows)
        # Permute, rotate, permute again: a new shuffle for each epoch, with nothing to sort.
        count = self.example_count
        rotation = (noise.fold(self.seed, epoch) % count.astype(jnp.uint32)).astype(jnp.int32)
        rotated = (_gather(self.order, position % count) + rotation) % count
        return _gather(self.order, rotated), is_unpadded

    def count_batch_rows(self, step: Array, batch_size: Array) -> Array:
        """Return the rows of `step`. The last batch of an epoch may be below `batch_size`."""
        first_row = step % count_epoch_steps(self.epoch_rows, batch_size) * batch_size
        return jnp.minimum(batch_size, self.epoch_rows - first_row)


def count_epoch_steps(epoch_rows: Column, batch_size: Column) -> Column:
    return (epoch_rows + batch_size - 1) // batch_size


def round_up(sizes: Column, values_per_octave: int) -> Column:
    """Round `sizes` up to a grid with `values_per_octave` even steps between powers of two."""
    octave = 2 ** np.floor(np.log2(np.maximum(sizes, 1))).astype(int)
    spacing = np.maximum(octave // values_per_octave, 1)
    return -(-sizes // spacing) * spacing


def build_training_data(
    train: Part,
    validation: Part,
    class_count: int,
    seed: int,
    epoch_rows: int | None = None,
    fitted: np.ndarray | None = None,
) -> TrainingData:
    """Arrange two splits for training, on the host. `epoch_rows` defaults to every example."""
    chex.assert_equal_shape_suffix([train.rows, validation.rows], 1)
    example_count = len(train.labels)

    def split_into_chunks(column: np.ndarray) -> np.ndarray:
        padding = [(0, -len(column) % EVALUATION_CHUNK_ROWS)] + [(0, 0)] * (column.ndim - 1)
        return np.pad(column, padding).reshape(-1, EVALUATION_CHUNK_ROWS, *column.shape[1:])

    class_shares = np.bincount(train.labels, train.weights, class_count) / train.weights.sum()
    fields: tuple = (
        Examples._make(train._replace(weights=train.weights / train.weights.mean())),
        Examples._make([validation.rows, *map(split_into_chunks, validation[1:])]),
        np.random.default_rng(seed).permutation(example_count).astype(np.int32),
        np.int32(example_count),
        np.int32(train.rows.shape[1]),
        np.int32(epoch_rows or example_count),
        np.uint32(seed),
        class_shares.astype(np.float32),
        fitted,
        np.float32(1),
    )
    return TrainingData(*fields)


def pad_folds(folds: Sequence[TrainingData], feature_count: int) -> list[TrainingData]:
    """Zero-pad `folds` to common, rounded shapes with `feature_count` columns."""

    def pad_examples(splits: Sequence[Examples], values_per_octave: int) -> list[Examples]:
        shapes = [
            np.max([array.shape for array in arrays], 0) for arrays in zip(*splits, strict=True)
        ]
        shapes[0][:] = round_up(shapes[0][0], _ROW_COUNTS_PER_OCTAVE), feature_count
        for shape in shapes[1:]:
            shape[0] = round_up(shape[0], values_per_octave)
        return [Examples._make(map(resize_array, split, shapes)) for split in splits]

    trains = pad_examples([fold.train for fold in folds], _ROW_COUNTS_PER_OCTAVE)
    # Padded validation chunks are evaluated, so their grid is finer.
    validations = pad_examples([fold.validation for fold in folds], 4 * _ROW_COUNTS_PER_OCTAVE)
    return [
        fold._replace(
            train=train, validation=validation, order=resize_array(fold.order, train.labels.shape)
        )
        for fold, train, validation in zip(folds, trains, validations, strict=True)
    ]


def resize_array(array: Column, shape: Sequence[int]) -> Column:
    """Crop or zero-pad each axis of a NumPy or JAX `array` at its end, to `shape`."""
    cropped = array[tuple(map(slice, shape))]
    padding = [(0, size - current) for size, current in zip(shape, cropped.shape, strict=True)]
    return get_namespace(array).pad(cropped, padding) if np.any(padding) else cropped


def get_namespace(array: Column) -> Column:
    """Return `jax.numpy` for a JAX `array`, and otherwise `numpy`, which compiles nothing."""
    return jnp if isinstance(array, jax.Array) else np


def _gather(array: Array, index: Array) -> Array:
    return jnp.take(array, index, axis=0, mode="clip")
