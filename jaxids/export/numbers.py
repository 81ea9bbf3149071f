"""`NumberEncoding` in ONNX: in float64, and for all the columns at once."""

from collections.abc import Sequence

import numpy as np

from jaxids.data.encoding import INFINITE, LIMIT, NumberEncoding
from jaxids.export.graph import Graph


def encode_numbers(graph: Graph, encodings: Sequence[NumberEncoding], cells: str) -> str:
    """Encode float64 `[rows, encodings]`, all of one kind, as float32 `[rows, names]`."""
    values, kind = _cleaned(graph, encodings, cells), encodings[0].kind
    if kind == "quantile":
        encoded = _interpolated(graph, encodings, values)
    elif kind == "bins":
        sources = np.repeat(range(len(encodings)), [len(one.names) for one in encodings])
        starts = np.concatenate([one.knots[:-1] for one in encodings])
        widths = np.concatenate([np.diff(one.knots) for one in encodings])
        repeated = graph.take_columns(values, sources, len(encodings))
        encoded = _scaled(graph, repeated, starts, widths, (0.0, 1.0))
    else:
        offsets, scales = np.array([(one.offset, one.scale) for one in encodings]).T
        values = _signed_log(graph, values) if kind == "log" else values
        encoded = _scaled(graph, values, offsets, scales, (-LIMIT, LIMIT))
    return graph.cast(encoded, np.float32)


def _cleaned(graph: Graph, encodings: Sequence[NumberEncoding], values: str) -> str:
    node = graph.node
    fills, lows, highs = np.array([(one.fill, one.low, one.high) for one in encodings]).T
    values = node("Where", node("IsNaN", values), fills, values)
    in_range = node("Min", node("Max", values, lows), highs)
    values = node("Where", node("Less", node("Abs", values), INFINITE), values, in_range)
    if any(one.clip for one in encodings):
        floors, ceilings = np.array([one.clip or (-np.inf, np.inf) for one in encodings]).T
        values = node("Min", node("Max", values, floors), ceilings)
    return values


def _signed_log(graph: Graph, values: str) -> str:
    node = graph.node
    size = node("Abs", values)
    # ONNX has no log1p, so what the sum rounded away is added back.
    rounded = node("Add", size, 1.0)
    lost = node("Div", node("Sub", size, node("Sub", rounded, 1.0)), rounded)
    return node("Mul", node("Sign", values), node("Add", node("Log", rounded), lost))


def _scaled(
    graph: Graph, values: str, offsets: np.ndarray, scales: np.ndarray, limits: tuple[float, float]
) -> str:
    node = graph.node
    return node("Clip", node("Div", node("Sub", values, offsets), scales), *limits)


def _interpolated(graph: Graph, encodings: Sequence[NumberEncoding], values: str) -> str:
    """`np.interp`, by a binary search in a table that has a line of knots for each column."""
    node = graph.node
    halvings = (max(len(one.knots) for one in encodings) - 1).bit_length()
    knots = np.full((len(encodings), 2**halvings), np.inf)
    levels, slopes = np.zeros((2, *knots.shape))
    for line, one in enumerate(encodings):
        knots[line, : len(one.knots)], levels[line, : len(one.knots)] = one.knots, one.levels
        slopes[line, : len(one.knots) - 1] = np.diff(one.levels) / np.diff(one.knots)

    def look_up(table: np.ndarray, places: str) -> str:
        return node("Gather", table.ravel(), places)

    values = node("Max", values, knots[:, 0])
    places = graph.constant(np.arange(len(encodings)) * knots.shape[1])
    for power in reversed(range(halvings)):
        further = node("Add", places, 2**power)
        places = node("Where", node("Less", values, look_up(knots, further)), places, further)
    beyond = node("Sub", values, look_up(knots, places))
    return node("Add", look_up(levels, places), node("Mul", look_up(slopes, places), beyond))
