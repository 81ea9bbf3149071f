"""The 1D-CNN: convolution, max-pool, dropout, two dense layers."""

import flax.linen as nn
from jax import Array

from jaxids.models.family import Column, Context, Family, Layout, Values, Work
from jaxids.models.layers import (
    ACTIVATIONS,
    Dropout,
    MaskedDense,
    Network,
    activate,
    convolve_and_pool,
    keep_real,
    patches,
)
from jaxids.space import Choice, Integer, Real, Space


class CNN(Network):
    """The convolution is unpadded, so the kernel decides how many positions there are."""

    @nn.compact
    def __call__(self, inputs: Array, context: Context) -> tuple[Array, Array]:
        real, (_, length, channels) = context.values, inputs.shape
        kernel, span = real["kernel"], 2 * self.shape["positions"]
        hidden = convolve_and_pool(
            MaskedDense(self.shape["filters"], name="conv"),
            patches(inputs, range(self.shape["kernel"]), kernel, span),
            (kernel, channels, real["filters"]),
            length - kernel + 1,
            context,
        )
        widths: tuple = (real["positions"], real["filters"])
        hidden = keep_real(activate(hidden, real["conv_activation"]), *widths)
        hidden = Dropout(name="dropout")(hidden, real["dropout"], context)
        for name in ("dense1", "dense2"):
            hidden = MaskedDense(self.shape[name], name=name)(hidden, widths, real[name], context)
            hidden = keep_real(activate(hidden, real[f"{name}_activation"]), real[name])
            widths = (real[name],)
        return self.classify(hidden, widths, context), hidden


def sizes(values: Values, layout: Layout) -> dict[str, Column]:
    positions = ((layout.length - values["kernel"] + 2) // 2).clip(1)
    widths = {name: values[name] for name in ("filters", "kernel", "dense1", "dense2")}
    return {**widths, "positions": positions}


def work(size: Values, layout: Layout) -> Work:
    conv = size["kernel"] * layout.channels * size["filters"]
    flat = size["positions"] * size["filters"]
    dense = (flat + size["dense2"]) * size["dense1"] + size["dense2"] * layout.classes
    biases = size["filters"] + size["dense1"] + size["dense2"] + layout.classes
    return Work(
        parameters=conv + dense + biases,
        products=2 * size["positions"] * conv + dense,
        activations=5 * flat + 2 * (size["dense1"] + size["dense2"]),
        launches=50,
    )


def get_ragged_layers(size: Values) -> dict[str, tuple]:
    return {
        "dense1": (size["positions"], size["filters"], size["dense1"]),
        "dense2": (1, size["dense1"], size["dense2"]),
    }


FAMILY = Family(
    network=CNN,
    space=Space(
        {
            "filters": Integer(32, 600),
            "kernel": Integer(1, 5),
            "dense1": Integer(256, 1024),
            "dense2": Integer(256, 1024),
            "conv_activation": Choice(ACTIVATIONS),
            "dense1_activation": Choice(ACTIVATIONS),
            "dense2_activation": Choice(ACTIVATIONS),
            "dropout": Real(0.1, 0.8),
            "batch_size": Integer(16, 200),
            "learning_rate": Real(1e-4, 1e-2, log=True),
        }
    ),
    # The optimum that Elsayed, Yassin and Fahmy (2025) report.
    untuned={
        "filters": 58,
        "kernel": 4,
        "dense1": 685,
        "dense2": 887,
        "conv_activation": "relu",
        "dense1_activation": "relu",
        "dense2_activation": "relu",
        "dropout": 0.12108,
        "batch_size": 33,
        "learning_rate": 4.1246e-4,
    },
    sizes=sizes,
    work=work,
    ragged_layers=get_ragged_layers,
)
