"""`CategoryEncoding` in ONNX, for all the columns at once."""

import re
from collections.abc import Sequence

import numpy as np
from onnx import numpy_helper

from jaxids.data import cells as parsing
from jaxids.data.encoding import MISSING, CategoryEncoding
from jaxids.export.graph import ML_DOMAIN, Graph

# The digits are bounded because a Cast that overflows would end the whole call.
_NUMBER = r"(?i)[+-]?((\d{1,99}\.?\d{0,99}|\.\d{1,99})(e[+-]?\d\d?)?|inf(inity)?)|0x[0-9a-f]{1,16}"


def tidied(graph: Graph, cells: str, columns: int) -> str:
    """Trim the strings `[rows, columns]`, and give every missing cell one spelling."""
    spellings = "|".join(map(re.escape, parsing.MISSING_SPELLINGS.to_pylist()))
    cells = _respelled(graph, cells, rf"(?i)\s*({spellings})\s*", MISSING)
    trimmed, _ = graph.nodes(2, "StringSplit", cells, maxsplit=0)
    return graph.node("Reshape", trimmed, [-1, columns])


def encode_categories(graph: Graph, encodings: Sequence[CategoryEncoding], cells: str) -> str:
    """Encode the strings `[rows, encodings]`, all of one kind, as float32 `[rows, names]`."""
    vocabulary = sorted({MISSING, *(value for one in encodings for value in one.values)})
    words = _looked_up(graph, vocabulary, tidied(graph, cells, len(encodings)))
    # Each column has a line of slots: one for each word, and a last for all other text.
    known = parsing.text_column(vocabulary)
    table = np.array([[*one.read(known), len(one.values)] for one in encodings], np.int32)
    places = graph.node("Add", words, np.arange(len(encodings)) * table.shape[1])
    if encodings[0].kind == "codes":
        codes = table / [[max(len(one.values), 1)] for one in encodings]
        return graph.node("Gather", codes.astype(np.float32).ravel(), places)
    widths = [len(one.names) for one in encodings]
    slots = graph.node("Gather", table.ravel(), places)
    slots = graph.take_columns(slots, np.repeat(range(len(widths)), widths), len(widths))
    own_slots = np.concatenate([np.arange(width, dtype=np.int32) for width in widths])
    return graph.cast(graph.node("Equal", slots, own_slots), np.float32)


def _looked_up(graph: Graph, vocabulary: list[str], cells: str) -> str:
    """Each cell's place in `vocabulary`, or else its length. `80` and `80.0` are one word."""

    def encoded(keys: str, places: Sequence[int], **attributes: object) -> str:
        attributes |= {"values_int64s": places, "default_int64": len(vocabulary)}
        return graph.node("LabelEncoder", keys, domain=ML_DOMAIN, **attributes)

    for word in parsing.BOOLEANS.to_pylist():
        if word in vocabulary:
            cells = _respelled(graph, cells, f"(?i){word}", word)
    by_text = encoded(cells, range(len(vocabulary)), keys_strings=vocabulary)
    numbers = parsing.category_numbers(parsing.text_column(vocabulary))
    numeric = np.flatnonzero(~np.isnan(numbers))
    if not len(numeric):
        return by_text
    is_number = graph.node("RegexFullMatch", cells, pattern=_NUMBER)
    parsed = graph.cast(graph.node("Where", is_number, cells, np.array("0")), np.float64)
    keys = numpy_helper.from_array(numbers[numeric])
    by_number = encoded(parsed, numeric.tolist(), keys_tensor=keys)
    return graph.node("Where", is_number, by_number, by_text)


def _respelled(graph: Graph, cells: str, pattern: str, spelling: str) -> str:
    matches = graph.node("RegexFullMatch", cells, pattern=pattern)
    return graph.node("Where", matches, np.array(spelling), cells)
