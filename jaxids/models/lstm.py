"""The stacked LSTM: recurrent layers, then dropout and a dense layer on the last state."""

import functools

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxids.models.family import Context, Family, Layout, Values, Work, sizes_named
from jaxids.models.layers import (
    Dropout,
    MaskedLayer,
    Network,
    apply_optional_layer,
    keep_real,
    multiply,
)
from jaxids.models.recurrence import infer, recur, step_cell
from jaxids.space import Choice, Integer, Real, Space


class MaskedLSTM(MaskedLayer):
    """`[time, rows, inputs]` to `[time, rows, units]`. A padded unit's state stays at zero."""

    units: int

    @nn.compact
    def __call__(
        self, inputs: Array, real_inputs: ArrayLike, real_units: Array, context: Context
    ) -> Array:
        def weights(name: str, size: int, real: ArrayLike) -> Array:
            shape, fans = (size, 4, self.units), real + 4 * real_units
            return self.glorot(name, shape, (real, 4, real_units), fans, context).reshape(size, -1)

        def remembering_bias(_: Array) -> Array:
            return keep_real(jnp.zeros((4, self.units)).at[1].set(1), real_units)

        time, rows, features = inputs.shape
        kernel = weights("kernel", features, real_inputs)
        bias = self.param("bias", remembering_bias).ravel()
        if time == 1:  # the state is at rest, so recurrent weights would never act
            (_, hidden), _ = step_cell(
                multiply(inputs[0], kernel, context.policy, is_sequence=False) + bias, jnp.zeros(())
            )
            return hidden[None]
        recurrent = weights("recurrent_kernel", self.units, real_units)
        if context.step is None:
            return infer(inputs, kernel, recurrent, bias)
        driven = multiply(inputs.reshape(-1, features), kernel, context.policy, is_sequence=True)
        return recur(context.policy, driven.reshape(time, rows, -1), recurrent, bias)


class LSTM(Network):
    """Layers beyond a candidate's real depth have no units, and pass their input on."""

    @nn.compact
    def __call__(self, inputs: Array, context: Context) -> tuple[Array, Array]:
        _, features = context.input_shape or inputs.shape[1:]
        return self.recur_and_classify(inputs, features, context)

    @nn.nowrap
    def recur_and_classify(
        self, inputs: Array, real_inputs: ArrayLike, context: Context
    ) -> tuple[Array, Array]:
        real, units = context.values, self.shape["units"]
        hidden = MaskedLSTM(units, name="lstm1")(
            inputs.swapaxes(0, 1), real_inputs, real["units"], context
        )
        for depth in range(2, self.shape["layers"] + 1):
            is_real = depth <= real["layers"]
            layer = functools.partial(
                MaskedLSTM(units, name=f"lstm{depth}"),
                real_inputs=real["units"],
                real_units=real["units"] * is_real,
                context=context,
            )
            hidden = apply_optional_layer(layer, hidden, is_real, context)
        last = Dropout(name="dropout")(hidden[-1], real["dropout"], context)
        return self.classify(last, (real["units"],), context), last


def work(size: Values, layout: Layout) -> Work:
    layers, units = size["layers"], size["units"]
    recurrent = layers * units * (layout.length > 1)
    weights = 4 * units * (layout.channels + (layers - 1) * units + recurrent)
    return Work(
        parameters=weights + 4 * units * layers + (units + 1) * layout.classes,
        products=layout.length * weights + units * layout.classes,
        activations=16 * layout.length * layers * units,
        launches=20 + layers * (10 + 5 * layout.length),
        rereads=4 * units * recurrent * (layout.length - 1),
    )


FAMILY = Family(
    network=LSTM,
    space=Space(
        {
            "layers": Integer(1, 4),
            "units": Integer(32, 256),
            "dropout": Real(0.1, 0.5),
            "batch_size": Choice((32, 64, 128, 256)),
            "learning_rate": Real(1e-4, 1e-2, log=True),
        }
    ),
    untuned={"layers": 1, "units": 64, "dropout": 0.2, "batch_size": 128, "learning_rate": 1e-3},
    sizes=sizes_named("layers", "units"),
    work=work,
    window=10,
    recurrent=True,
    max_slice_rows=256,
    depth="layers",
    pads_inputs=True,
)
