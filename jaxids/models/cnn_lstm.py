"""A causal convolution over the window, then the stacked LSTM."""

import flax.linen as nn
from jax import Array

from jaxids.models import lstm
from jaxids.models.family import Context, Family, Layout, Values, Work, sizes_named
from jaxids.models.layers import MaskedDense, patches
from jaxids.space import Integer, Space


class ConvLSTM(lstm.LSTM):
    @nn.compact
    def __call__(self, inputs: Array, context: Context) -> tuple[Array, Array]:
        real, (_, length, features) = context.values, inputs.shape
        taps = patches(inputs, range(0, -self.shape["kernel"], -1), real["kernel"], length)
        conv = MaskedDense(self.shape["filters"], name="conv")
        hidden = nn.relu(conv(taps, (real["kernel"], features), real["filters"], context))
        return self.recur_and_classify(hidden, real["filters"], context)


def work(size: Values, layout: Layout) -> Work:
    weights = size["kernel"] * layout.channels * size["filters"]
    kept = size["kernel"] * layout.channels + 2 * size["filters"]
    conv = Work(weights + size["filters"], layout.length * weights, layout.length * kept, 12)
    recurrent = lstm.work(size, layout._replace(channels=size["filters"]))
    return Work(*(first + second for first, second in zip(conv, recurrent, strict=True)))


FAMILY = Family(
    network=ConvLSTM,
    space=Space(
        {"filters": Integer(16, 128), "kernel": Integer(2, 5), **lstm.FAMILY.space.dimensions}
    ),
    untuned={"filters": 64, "kernel": 3, **lstm.FAMILY.untuned},
    sizes=sizes_named("filters", "kernel", "layers", "units"),
    work=work,
    window=lstm.FAMILY.window,
    recurrent=True,
    max_slice_rows=256,
    depth="layers",
)
