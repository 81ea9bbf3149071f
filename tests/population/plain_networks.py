"""Each family built from Flax's stock layers: no padding, no masks, no run-time sizes."""

import flax.linen as nn
import jax
import jax.numpy as jnp

ACTIVATIONS = {"relu": nn.relu, "tanh": nn.tanh, "sigmoid": nn.sigmoid}


def dense(params, x):
    kernel = params["kernel"].reshape(-1, len(params["bias"]))
    layer = nn.Dense(len(params["bias"]))
    return layer.apply({"params": {**params, "kernel": kernel}}, x.reshape(len(x), -1))


def conv(params, x, padding, dilation=1):
    taps, _, filters = params["kernel"].shape
    layer = nn.Conv(filters, (taps,), padding=padding, kernel_dilation=dilation)
    return layer.apply({"params": params}, x)


def causal_conv(params, x, dilation=1):
    return conv({**params, "kernel": params["kernel"][::-1]}, x, "CAUSAL", dilation)


def pool(x):
    return nn.max_pool(x, (2,), (2,), padding="SAME")


def cnn(params, values, x, training):
    x = pool(ACTIVATIONS[values["conv_activation"]](conv(params["conv"], x, "VALID")))
    for name in ("dense1", "dense2"):
        x = ACTIVATIONS[values[f"{name}_activation"]](dense(params[name], x))
    return dense(params["output"], x)


def cnn2(params, values, x, training):
    left_to_right = jnp.argsort(jnp.array([0, 1, -1, 2, -2][: values["kernel"]]))
    for name in ("conv1", "conv2"):
        layer = {**params[name], "kernel": params[name]["kernel"][left_to_right]}
        x = pool(nn.relu(conv(layer, x, "SAME")))
    x = nn.relu(dense(params["dense2"], nn.relu(dense(params["dense1"], x))))
    norm = dict(params["norm"])
    mean, var = norm.pop("running")
    variables = {"params": norm, "batch_stats": {"mean": mean, "var": var}}
    layer = nn.BatchNorm(use_running_average=not training, use_fast_variance=False)
    return dense(params["output"], layer.apply(variables, x, mutable="batch_stats")[0])


def lstm(params, values, x, training):
    for depth in range(1, values["layers"] + 1):
        layer, cell = params[f"lstm{depth}"], {}
        recurrent = layer.get("recurrent_kernel", jnp.ones((values["units"], 4, values["units"])))
        for index, gate in enumerate("ifgo"):
            cell[f"i{gate}"] = {"kernel": layer["kernel"][:, index]}
            cell[f"h{gate}"] = {"kernel": recurrent[:, index], "bias": layer["bias"][index]}
        x = nn.RNN(nn.LSTMCell(values["units"])).apply({"params": {"cell": cell}}, x)
    return dense(params["output"], x[:, -1])


def cnn_lstm(params, values, x, training):
    return lstm(params, values, nn.relu(causal_conv(params["conv"], x)), training)


def tcn(params, values, x, training):
    x = nn.Dense(values["channels"]).apply({"params": params["widen"]}, x)
    for block in range(values["blocks"]):
        change = causal_conv(params[f"conv{block + 1}"], x, 2**block)
        norm = nn.LayerNorm(1e-5, use_fast_variance=False)
        x = x + nn.relu(norm.apply({"params": params[f"norm{block + 1}"]}, change))
    return dense(params["output"], x)


def mlp(params, values, x, training):
    for depth in range(1, values["layers"] + 1):
        x = nn.relu(dense(params[f"dense{depth}"], x))
    return dense(params["output"], x)


def step_mlp(params, values, x, training):
    x = x.reshape(len(x), -1)
    if values["steps"]:
        column, below, slope, mean = jax.lax.stop_gradient(params["steps"]["table"])
        x = jnp.hstack([x, jnp.clip(slope * (x[:, column.astype(int)] - below), 0, 1) - mean])
    return mlp(params, values, x, training)


PLAIN = {
    "step-mlp": step_mlp,
    "cnn": cnn,
    "cnn2": cnn2,
    "cnn-lstm": cnn_lstm,
    "lstm": lstm,
    "mlp": mlp,
    "tcn": tcn,
}
