"""The feed-forward network: a ReLU layer of `dense1` units, then `layers - 1` of `dense2`."""

import functools

import flax.linen as nn
from jax import Array

from jaxids.models.family import Context, Family, Layout, Values, Work, sizes_named
from jaxids.models.layers import Dropout, MaskedDense, Network, apply_optional_layer
from jaxids.space import Choice, Integer, Real, Space


class MLP(Network):
    """Layers beyond a candidate's real depth have no units, and pass their input on."""

    @nn.compact
    def __call__(self, inputs: Array, context: Context) -> tuple[Array, Array]:
        return self.feed_and_classify(inputs, context.input_shape or inputs.shape[1:], context)

    @nn.nowrap
    def feed_and_classify(
        self, inputs: Array, real_inputs: tuple, context: Context
    ) -> tuple[Array, Array]:
        real = context.values

        def layer(depth: int, hidden: Array, widths: tuple, size: str) -> Array:
            dense = MaskedDense(self.shape[size], name=f"dense{depth}")
            hidden = dense(hidden, widths, real[size] * (depth <= real["layers"]), context)
            return Dropout(name=f"dropout{depth}")(nn.relu(hidden), real["dropout"], context)

        hidden = layer(1, inputs, real_inputs, "dense1")
        hidden = layer(2, hidden, (real["dense1"],), "dense2")
        for depth in range(3, self.shape["layers"] + 1):
            deeper = functools.partial(layer, depth, widths=(real["dense2"],), size="dense2")
            hidden = apply_optional_layer(deeper, hidden, depth <= real["layers"], context)
        return self.classify(hidden, (real["dense2"],), context), hidden


def work(size: Values, layout: Layout) -> Work:
    first, rest, layers = size["dense1"], size["dense2"], size["layers"]
    weights = layout.length * layout.channels * first
    weights += rest * (first + (layers - 2) * rest + layout.classes)
    units = first + (layers - 1) * rest
    return Work(weights + units + layout.classes, weights, 3 * units, launches=20 + 10 * layers)


FAMILY = Family(
    network=MLP,
    space=Space(
        {
            "layers": Integer(2, 4),
            "dense1": Integer(32, 512),
            "dense2": Integer(32, 512),
            "dropout": Real(0.0, 0.5),
            "batch_size": Choice((32, 64, 128, 256)),
            "learning_rate": Real(1e-4, 1e-2, log=True),
        }
    ),
    untuned={
        "layers": 2,
        "dense1": 128,
        "dense2": 64,
        "dropout": 0.0,
        "batch_size": 128,
        "learning_rate": 1e-3,
    },
    sizes=sizes_named("layers", "dense1", "dense2"),
    work=work,
    least={"layers": 2},
    max_slice_rows=256,
    depth="layers",
    pads_inputs=True,
)
