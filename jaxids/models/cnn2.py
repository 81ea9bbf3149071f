"""The two-block CNN: twice convolution and max-pool, two dense layers, batch norm, dropout."""

import flax.linen as nn
from jax import Array

from jaxids.models.family import Context, Family, Layout, Values, Work, sizes_named
from jaxids.models.layers import Dropout, MaskedDense, Network, convolve_and_pool, patches
from jaxids.models.norms import MaskedBatchNorm
from jaxids.space import Choice, Integer, Real, Space


class TwoBlockCNN(Network):
    """Convolutions keep the length. The learned features are the second dense layer's outputs."""

    @nn.compact
    def __call__(self, inputs: Array, context: Context) -> tuple[Array, Array]:
        real, hidden, channels = context.values, inputs, inputs.shape[-1]
        # Taps run outwards from the centre (0, 1, -1, ...), so a short kernel is a prefix.
        offsets = [(tap + 1) // 2 * (1 if tap % 2 else -1) for tap in range(self.shape["kernel"])]
        for name in ("conv1", "conv2"):
            length = hidden.shape[1]
            taps = patches(hidden, offsets, real["kernel"], length + length % 2)
            conv = MaskedDense(self.shape["filters"], name=name)
            sizes = (real["kernel"], channels, real["filters"])
            hidden = nn.relu(convolve_and_pool(conv, taps, sizes, length, context))
            channels = real["filters"]
        widths: tuple = (hidden.shape[1], channels)
        for name in ("dense1", "dense2"):
            dense = MaskedDense(self.shape[name], name=name)
            hidden, widths = nn.relu(dense(hidden, widths, real[name], context)), (real[name],)
        normal = MaskedBatchNorm(name="norm")(hidden, real["dense2"], context)
        normal = Dropout(name="dropout")(normal, real["dropout"], context)
        return self.classify(normal, widths, context), hidden


def work(size: Values, layout: Layout) -> Work:
    filters, half, quarter = size["filters"], -(-layout.length // 2), -(-layout.length // 4)
    first, second = size["kernel"] * layout.channels * filters, size["kernel"] * filters * filters
    dense = (quarter * filters + size["dense2"]) * size["dense1"] + size["dense2"] * layout.classes
    vectors = 2 * filters + size["dense1"] + 5 * size["dense2"] + layout.classes
    return Work(
        parameters=first + second + dense + vectors,
        products=2 * half * first + 2 * quarter * second + dense,
        activations=(5 + size["kernel"]) * half * filters + 2 * size["dense1"],
        launches=80,
    )


FAMILY = Family(
    network=TwoBlockCNN,
    space=Space(
        {
            "filters": Integer(16, 128),
            "kernel": Integer(2, 5),
            "dense1": Integer(64, 256),
            "dense2": Integer(32, 128),
            "dropout": Real(0.0, 0.5),
            "batch_size": Choice((128, 256, 512, 2024)),
            "learning_rate": Real(1e-4, 1e-2, log=True),
        }
    ),
    # The settings of Fatani and others (2023), with a head of our own.
    untuned={
        "filters": 64,
        "kernel": 3,
        "dense1": 128,
        "dense2": 64,
        "dropout": 0.38,
        "batch_size": 2024,
        "learning_rate": 0.005,
    },
    sizes=sizes_named("filters", "kernel", "dense1", "dense2"),
    work=work,
)
