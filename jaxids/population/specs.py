"""The static arguments of the training loop. Each distinct pair compiles its own executables."""

from typing import Literal, NamedTuple

import jax.numpy as jnp

from jaxids.models.family import Column, ComputePolicy, Family, Layout, Shape, Values
from jaxids.population.fitness import Fitness

Mode = Literal["fused", "cores"]
Precision = Literal["float32", "tf32", "bfloat16"]


class TrainingSpec(NamedTuple):
    """What every trial of a trainer shares."""

    family: Family
    layout: Layout  # padded, if `padded_axis` is set
    solver: str = "adam"
    l2: float = 0.0
    fitness: Fitness = Fitness()
    precision: Precision = "float32"
    mode: Mode = "cores"
    is_gpu: bool = False
    padded_axis: Literal["length", "channels"] | None = None  # the axis of the features

    @property
    def policy(self) -> ComputePolicy:
        return ComputePolicy(
            operand_dtype=jnp.bfloat16 if self.precision == "bfloat16" else jnp.float32,
            storage_dtype=jnp.float32 if self.precision == "float32" else jnp.bfloat16,
            is_gpu=self.is_gpu,
            skips_padded_layers=self.mode == "cores",
        )

    def get_sizes(self, values: Values) -> dict[str, Column]:
        """Return every unpadded size that a bucket must cover, `batch_size` included."""
        return {**self.family.sizes(values, self.layout), "batch_size": values["batch_size"]}

    def get_unpadded_layout(self, feature_count: Column) -> Layout:
        return self.layout._replace(**{self.padded_axis: feature_count} if self.padded_axis else {})


class Bucket(NamedTuple):
    """A region of the search space that trains in one set of executables."""

    shape: Shape  # the padded sizes, which are also the region's upper bounds
    trial_batch_size: int = 1
    segment_steps: int = 1  # the fixed length of the inner training loop
    slice_rows: int = 0  # if not 0, a batch is a run-time number of slices of this size
    is_ragged: bool = False  # whether `Family.ragged_layers` skip their padding
