"""What a model family tells the trainer about itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.core import FrozenDict
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxids.space import Space, Value

Params = dict[str, Any]
Column = Any
"""A NumPy or JAX array with one value for each candidate."""
Values = Mapping[str, Column]
Configuration = Mapping[str, Value]
"""One candidate as people write it."""
Shape = FrozenDict[str, int]
"""The static size of each of a network's axes. A candidate fits if none of its own is larger."""

TRAINING_VALUES = ("dropout", "batch_size", "learning_rate", "weight_decay", "balance", "anneal")
"""Every family has the batch size and the learning rate. The trainer heeds the rest if present."""


def shape_covering(sizes: Values) -> Shape:
    """The smallest shape that holds every candidate of the given sizes."""
    return FrozenDict({name: int(np.max(sizes[name])) for name in sorted(sizes)})


class Layout(NamedTuple):
    """One example is `[length, channels]`, and the network returns `classes` logits."""

    length: int
    channels: int
    classes: int


@jax.tree_util.register_static
@dataclass(frozen=True)
class ComputePolicy:
    """How layers execute on a device. It changes results by rounding only."""

    operand_dtype: DTypeLike = jnp.float32  # of matrix products
    storage_dtype: DTypeLike = jnp.float32  # of saved activations, gradients and moments
    is_gpu: bool = False
    skips_padded_layers: bool = False  # by a branch, which `vmap` would turn into a select


class Context(NamedTuple):
    """One candidate's run-time side of a forward pass."""

    values: Values  # decoded hyper-parameters and real sizes
    seed: Array  # uint32
    step: Array | None = None  # None outside training
    is_real_row: Array | None = None  # [rows], in training
    first_row: ArrayLike = 0  # of the batch, where it is taken in slices
    fitted: Array | None = None  # what `Family.fit` found, when the first weights are made
    policy: ComputePolicy = ComputePolicy()
    input_shape: tuple[ArrayLike, ArrayLike] | None = None  # unpadded, if the inputs are padded
    products: Mapping[str, Callable[[Array], Array]] | None = None  # see `Family.ragged_layers`


class Work(NamedTuple):
    """What a network of a given size costs."""

    parameters: Column
    products: Column  # multiply-adds in one row's forward pass
    activations: Column  # floats that one row keeps for the backward pass
    launches: Column  # kernels, one after another, in a training step
    rereads: Column = 0  # reads of weights in one forward pass, beyond the first of each


class Outputs(NamedTuple):
    logits: Array  # [rows, classes]
    features: Array  # [rows, ...]
    statistics: Params  # new values for those params that are measured, not learned


@dataclass(frozen=True, eq=False)
class Family:
    """A network, the values that tune it, and its size and cost as functions of those values."""

    network: Callable[[Shape, int], nn.Module]
    space: Space
    untuned: Mapping[str, Value]
    sizes: Callable[[Values, Layout], dict[str, Column]]
    work: Callable[[Values, Layout], Work]
    window: int = 1
    """Rows in an example, unless the recipe or the data says otherwise."""
    recurrent: bool = False
    """Whether the length axis is always time, even in a window of one."""
    least: Mapping[str, float] = field(default_factory=dict)
    """Lower limits of the values that need not simply be positive."""
    most: Mapping[str, float] = field(default_factory=dict)
    max_slice_rows: int = 0
    """The most rows in a slice, if a CPU may sum a batch's gradients over slices."""
    depth: str | None = None
    """The size that counts the layers applied through `apply_optional_layer`."""
    ragged_layers: Callable[[Values], dict[str, tuple]] = lambda sizes: {}
    """From sizes to the (outer inputs, inner inputs, outputs) of large `MaskedDense` layers.

    A CPU may replace their matrix products by ones that skip the padding.
    """
    pads_inputs: bool = False
    """Whether the network reads `Context.input_shape`, so that its inputs may be padded."""
    structural: tuple[str, ...] = ()
    """Sizes that cannot be padded. Candidates that differ in one never share a bucket."""
    fit: Callable[[np.ndarray, np.ndarray, int], np.ndarray] | None = None
    """Learns a table for the first weights from flat training examples, labels and a seed."""

    def spread(self, configuration: Configuration) -> Configuration:
        """A configuration under the names of the space. See `Mixture`."""
        return configuration

    def gather(self, named: Configuration) -> Configuration:
        """The inverse of `spread`."""
        return named

    def layout(self, window: int, features: int, channels: int, classes: int) -> Layout:
        """Arrange a window of rows, or else one row's grid of `channels`, as a sequence."""
        if self.recurrent or window > 1:
            return Layout(window, features, classes)
        return Layout(features // channels, channels, classes)

    def exact_shape(self, values: Values, layout: Layout) -> Shape:
        """The shape that holds one candidate with no padding."""
        return shape_covering(self.sizes(values, layout))

    def context(self, values: Values, layout: Layout, seed: ArrayLike = 0) -> Context:
        """The context in which one candidate starts, or predicts."""
        return Context({**values, **self.sizes(values, layout)}, jnp.uint32(seed))

    def parameters(self, values: Values, layout: Layout) -> Column:
        """How many weights each candidate really has."""
        return self.work(self.sizes(values, layout), layout).parameters

    def initial_params(self, shape: Shape, layout: Layout, context: Context) -> Params:
        """One candidate's first weights, zero wherever `shape` pads them."""
        example = np.zeros((1, layout.length, layout.channels), np.float32)
        key = jnp.full(2, context.seed)  # for stock Flax layers; ours draw from the seed itself
        return self.network(shape, layout.classes).init(key, example, context)["params"]

    def apply(
        self, shape: Shape, layout: Layout, params: Params, inputs: Array, context: Context
    ) -> Outputs:
        """Run the network on `[rows, window, features]` inputs."""
        inputs = inputs * context.values.get("feature_mask", 1)
        sequences = inputs.reshape(len(inputs), layout.length, layout.channels)
        (logits, features), changed = self.network(shape, layout.classes).apply(
            {"params": params}, sequences, context, mutable="statistics"
        )
        return Outputs(logits, features, changed.get("statistics", {}))

    def get_param_shapes(self, values: Values, layout: Layout) -> Params:
        """Return the shapes and dtypes of one candidate's params, without padding."""
        shape, context = self.exact_shape(values, layout), self.context(values, layout)
        return jax.eval_shape(lambda: self.initial_params(shape, layout, context))


def sizes_named(*names: str) -> Callable[[Values, Layout], dict[str, Column]]:
    """The `sizes` of a family whose axes are simply some of its hyper-parameters."""
    return lambda values, layout: {name: values[name] for name in names}
