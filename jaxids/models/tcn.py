"""The temporal convolutional network: residual blocks of dilated causal convolutions."""

import functools

import flax.linen as nn
from jax import Array

from jaxids.models.family import Context, Family, Layout, Values, Work, sizes_named
from jaxids.models.layers import (
    Dropout,
    MaskedDense,
    Network,
    apply_optional_layer,
    keep_real,
    patches,
)
from jaxids.models.norms import MaskedLayerNorm
from jaxids.space import Choice, Integer, Real, Space


class TCN(Network):
    """Block `l` has dilation `2**l`. A block beyond the real depth has no channels, and adds 0."""

    @nn.compact
    def __call__(self, inputs: Array, context: Context) -> tuple[Array, Array]:
        real, (length, features) = context.values, context.input_shape or inputs.shape[1:]
        width, channels = self.shape["channels"], real["channels"]

        def apply_block(block: int, hidden: Array) -> Array:
            outputs = channels * (block < real["blocks"])
            offsets = [-tap * 2**block for tap in range(self.shape["kernel"])]
            taps = patches(hidden, offsets, real["kernel"], inputs.shape[1])
            conv = MaskedDense(width, name=f"conv{block + 1}")
            change = conv(taps, (real["kernel"], channels), outputs, context)
            change = nn.relu(MaskedLayerNorm(name=f"norm{block + 1}")(change, outputs))
            return hidden + Dropout(name=f"dropout{block + 1}")(change, real["dropout"], context)

        hidden = MaskedDense(width, name="widen")(inputs, (features,), channels, context)
        hidden = apply_block(0, hidden)
        for block in range(1, self.shape["blocks"]):
            layer = functools.partial(apply_block, block)
            hidden = apply_optional_layer(layer, hidden, block < real["blocks"], context)
        if context.input_shape:  # causal convolutions carry no padded position into an earlier one
            hidden = keep_real(hidden, length, channels)
        return self.classify(hidden, (length, channels), context), hidden


def work(size: Values, layout: Layout) -> Work:
    channels, blocks = size["channels"], size["blocks"]
    shared = channels * (layout.channels + blocks * size["kernel"] * channels)
    output = layout.length * channels * layout.classes
    return Work(
        parameters=shared + output + channels * (1 + 3 * blocks) + layout.classes,
        products=layout.length * shared + output,
        activations=layout.length * channels * (2 + blocks * (6 + 2 * size["kernel"])),
        launches=30 + 25 * blocks,
    )


FAMILY = Family(
    network=TCN,
    space=Space(
        {
            "blocks": Integer(1, 4),
            "channels": Integer(16, 128),
            "kernel": Integer(2, 5),
            "dropout": Real(0.0, 0.5),
            "batch_size": Choice((32, 64, 128, 256)),
            "learning_rate": Real(1e-4, 1e-2, log=True),
        }
    ),
    untuned={
        "blocks": 2,
        "channels": 64,
        "kernel": 3,
        "dropout": 0.2,
        "batch_size": 128,
        "learning_rate": 1e-3,
    },
    sizes=sizes_named("blocks", "channels", "kernel"),
    work=work,
    max_slice_rows=32,  # larger slices' activations exceed the L2 cache
    depth="blocks",
    pads_inputs=True,
)
