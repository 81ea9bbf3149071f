"""The whole graph: inputs, encoders, windows, networks, vote and decision."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jax import Array

from jaxids.data.encoding import CategoryEncoding, Encoder, NumberEncoding
from jaxids.data.preprocessing import Preprocessing
from jaxids.detector.detector import Detector
from jaxids.detector.network import TrainedNetwork
from jaxids.errors import InputError
from jaxids.export.categories import encode_categories, tidied
from jaxids.export.graph import Graph
from jaxids.export.numbers import encode_numbers
from jaxids.export.translation import UntranslatableError, translate
from jaxids.export.windows import windowed
from jaxids.models import candidates, family_named
from jaxids.models.family import Layout

OUTPUTS = LABEL, PROBABILITIES = ("label", "probabilities")


class Input(NamedTuple):
    name: str
    is_number: bool


def inputs_of(preprocessing: Preprocessing) -> dict[str, Input]:
    """The input that each source column feeds. ONNX forbids one named like an output."""
    encodings = preprocessing.encoder.encodings
    is_number = {one.feature: isinstance(one, NumberEncoding) for one in encodings}
    if preprocessing.window > 1 and preprocessing.window_by is not None:
        is_number.setdefault(preprocessing.window_by, False)

    def name_of(column: str) -> str:
        name = column
        while name in OUTPUTS or (name != column and name in is_number):
            name += "_"
        return name

    return {column: Input(name_of(column), is_number[column]) for column in is_number}


def build_model(detector: Detector) -> onnx.ModelProto:
    """Translate a detector whose members are all networks."""
    preprocessing, inputs = detector.preprocessing, inputs_of(detector.preprocessing)
    graph = Graph(reserved=inputs)
    for name, is_number in inputs.values():
        graph.input(name, np.float64 if is_number else object, ["rows", 1])

    rows = _encoded(graph, preprocessing.encoder, inputs, list(detector.columns))
    streams = inputs.get(preprocessing.window_by or "")
    examples = windowed(graph, rows, preprocessing.window, streams and _keys(graph, streams))
    probabilities = vote(graph, detector, examples)
    labels = graph.node(
        "Gather", np.array(detector.classes), _decide(graph, detector, probabilities)
    )
    graph.output(LABEL, labels, object, ["rows"])
    graph.output(PROBABILITIES, probabilities, np.float32, ["rows", len(detector.classes)])
    metadata = {
        "classes": detector.classes,
        "columns": {one.name: column for column, one in inputs.items()},
        "window": preprocessing.window,
        "threshold": detector.threshold,
    }
    return graph.model({key: json.dumps(value) for key, value in metadata.items()})


def _encoded(
    graph: Graph, encoder: Encoder, inputs: Mapping[str, Input], columns: list[int]
) -> str:
    """Encode the columns of each kind together, then put the chosen ones in their order."""
    kinds = [one.kind for one in encoder.encodings]
    blocks = []
    for kind in sorted(set(kinds)):
        alike: list[Any] = [one for one in encoder.encodings if one.kind == kind]
        encode = encode_categories if isinstance(alike[0], CategoryEncoding) else encode_numbers
        cells = graph.join([inputs[one.feature].name for one in alike], axis=1)
        blocks.append(encode(graph, alike, cells))
    kind_of_column = np.repeat(kinds, [len(one.names) for one in encoder.encodings])
    places = kind_of_column.argsort(kind="stable").argsort()
    return graph.take_columns(graph.join(blocks, axis=1), places[columns], len(places))


def _keys(graph: Graph, column: Input) -> str:
    """The column's cells, with the missing ones equal to one another."""
    if column.is_number:
        return graph.node("Where", graph.node("IsNaN", column.name), -np.inf, column.name)
    return tidied(graph, column.name, 1)


def vote(graph: Graph, detector: Detector, examples: str) -> str:
    """The probabilities for the encoded `examples`, which are `[rows, window, columns]`."""
    shape, votes = (detector.preprocessing.window, len(detector.columns)), []
    for member, weight in zip(detector.members, detector.weights, strict=True):
        assert isinstance(member, TrainedNetwork)
        answers = graph.node("Softmax", _logits(graph, member, examples, shape))
        votes.append(graph.node("Mul", answers, np.float32(weight)))
    vote = graph.node("Sum", *votes)
    if detector.temperature == 1:
        return vote
    scaled = graph.node("Div", graph.node("Log", vote), np.float32(detector.temperature))
    return graph.node("Softmax", scaled)


def _logits(graph: Graph, network: TrainedNetwork, examples: str, shape: tuple[int, int]) -> str:
    family, layout = family_named(network.model), Layout(*network.layout)
    values = candidates.take(candidates.stack(family, [network.configuration]), 0)
    exact = family.exact_shape(values, layout)

    def logits(example: Array) -> Array:
        placed, params = jax.tree.map(jnp.asarray, (values, network.params))
        context = family.context(placed, layout)
        return family.apply(exact, layout, params, example[None], context).logits.ravel()

    try:
        return translate(graph, logits, examples, shape)
    except UntranslatableError as primitive:
        raise InputError(
            f"The model {network.model!r} uses the JAX primitive {primitive}, which has no "
            "translation to ONNX. Write it with the primitives that docs/onnx.md lists, or use "
            "`jaxids predict`."
        ) from None


def _decide(graph: Graph, detector: Detector, probabilities: str) -> str:
    """`Detector.decide`."""
    node = graph.node
    if detector.threshold is None or detector.benign is None:
        return node("ArgMax", probabilities, axis=1, keepdims=0)
    is_attack = np.arange(len(detector.classes)) != detector.benign
    wide = graph.cast(probabilities, np.float64)
    of_attacks = node("ReduceSum", node("Where", is_attack, wide, 0.0), [1], keepdims=0)
    score = node("Div", of_attacks, node("ReduceSum", wide, [1], keepdims=0))
    attack = node("ArgMax", node("Where", is_attack, wide, -1.0), axis=1, keepdims=0)
    return node("Where", node("Greater", score, float(detector.threshold)), attack, detector.benign)
