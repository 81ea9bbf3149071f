"""What each network needs at its exact shape, counted apart from any framework."""

from typing import NamedTuple


class Weights(NamedTuple):
    first_products: int  # multiply-adds with the inputs, in one example's forward pass
    later_products: int
    count: int  # without biases


def cnn(values: dict, length: int, channels: int, classes: int) -> Weights:
    span = length - values["kernel"] + 1
    conv = values["kernel"] * channels * values["filters"]
    flat = (span + 1) // 2 * values["filters"]
    dense = (flat + values["dense2"]) * values["dense1"] + values["dense2"] * classes
    return Weights(span * conv, dense, conv + dense)


def lstm(values: dict, length: int, channels: int, classes: int) -> Weights:
    layers, units = values["layers"], values["units"]
    first, square, output = 4 * units * channels, 4 * units**2, units * classes
    # The state starts at zero, so the first step needs no recurrent product.
    later = square * ((layers - 1) * length + layers * (length - 1)) + output
    return Weights(length * first, later, first + (2 * layers - 1) * square + output)


def tcn(values: dict, length: int, channels: int, classes: int) -> Weights:
    width = values["channels"]
    first, output = channels * width, length * width * classes
    convs = values["blocks"] * values["kernel"] * width**2
    return Weights(length * first, length * convs + output, first + convs + output)


def mlp(values: dict, length: int, channels: int, classes: int) -> Weights:
    first, rest = length * channels * values["dense1"], values["dense2"]
    later = rest * (values["dense1"] + (values["layers"] - 2) * rest + classes)
    return Weights(first, later, first + later)


WEIGHTS = {"cnn": cnn, "lstm": lstm, "tcn": tcn, "mlp": mlp}
