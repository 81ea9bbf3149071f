"""An MLP that also reads whether each column lies above the thresholds that trees would use.

Traffic classes are often told apart by exact sizes and counts, which a network learns slowly from
a scaled number, and at once from a step at the right value.
"""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax

from jaxids.models import mlp
from jaxids.models.family import Context, Family, Layout, Values, Work, sizes_named
from jaxids.models.layers import keep_real
from jaxids.models.thresholds import MOST_THRESHOLDS, find_thresholds
from jaxids.space import Choice, Integer, Real, Space


class Steps(nn.Module):
    """`[rows, columns]` to `[rows, count]` centred steps. They are fitted, and never trained."""

    count: int

    @nn.compact
    def __call__(self, inputs: Array, real: Array, context: Context) -> Array:
        def fitted(_: Array) -> Array:
            table = jnp.zeros((4, MOST_THRESHOLDS)) if context.fitted is None else context.fitted
            return keep_real(table[:, : self.count], real)

        column, below, slope, mean = lax.stop_gradient(self.param("table", fitted))
        chosen = jnp.take(inputs, column.astype(jnp.int32), axis=1, mode="clip")
        return ((chosen - below) * slope).clip(0, 1) - mean


class StepMLP(mlp.MLP):
    @nn.compact
    def __call__(self, inputs: Array, context: Context) -> tuple[Array, Array]:
        inputs, real = inputs.reshape(len(inputs), -1), context.values["steps"]
        width = inputs.shape[1] + real
        if self.shape["steps"]:
            steps = Steps(self.shape["steps"], name="steps")(inputs, real, context)
            inputs = jnp.concatenate([inputs, steps], axis=1)
        return self.feed_and_classify(inputs, (width,), context)


def work(size: Values, layout: Layout) -> Work:
    steps = size["steps"]
    dense = mlp.work(size, Layout(1, layout.length * layout.channels + steps, layout.classes))
    return dense._replace(
        parameters=dense.parameters + 4 * steps, activations=dense.activations + steps
    )


FAMILY = Family(
    network=StepMLP,
    space=Space(
        {
            "steps": Choice((0, 256, 512, 1024)),
            "layers": Integer(2, 3),
            "dense1": Choice((64, 128, 256)),
            "dense2": Choice((64, 128)),
            "dropout": Real(0.0, 0.4),
            "batch_size": Choice((128, 256)),
            "learning_rate": Real(5e-4, 2e-2, log=True),
            "weight_decay": Real(1e-2, 2.0, log=True),
            "balance": Real(0.0, 0.5),
            "anneal": Real(0.2, 1.0),
        }
    ),
    untuned={
        "steps": 512,
        "layers": 2,
        "dense1": 128,
        "dense2": 128,
        "dropout": 0.1,
        "batch_size": 256,
        "learning_rate": 3e-3,
        "weight_decay": 0.3,
        "balance": 0.2,
        "anneal": 1.0,
    },
    sizes=sizes_named("steps", "layers", "dense1", "dense2"),
    work=work,
    least={"steps": 0, "layers": 2},
    most={"steps": MOST_THRESHOLDS},
    max_slice_rows=256,
    depth="layers",
    fit=find_thresholds,
)
