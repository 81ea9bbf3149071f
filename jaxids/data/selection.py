"""Keep only some of the encoded columns."""

from collections.abc import Sequence

import numpy as np

from jaxids.data.encoding import Encoder
from jaxids.data.parts import Part
from jaxids.data.preprocessing import Preprocessing


def with_columns(part: Part, columns: Sequence[int]) -> Part:
    """The same examples with only `columns`, which are in ascending order."""
    if len(columns) == part.rows.shape[1]:
        return part
    return part._replace(rows=part.rows.take(columns, axis=1))


def source_of_columns(encoder: Encoder) -> np.ndarray:
    """For each encoded column, the index of the feature that it comes from."""
    widths = [len(encoding.names) for encoding in encoder.encodings]
    return np.repeat(np.arange(len(widths)), widths)


def narrowed(
    preprocessing: Preprocessing, columns: Sequence[int]
) -> tuple[Preprocessing, list[int]]:
    """Preprocessing that reads only the features behind `columns`, and their places in it."""
    encoder = preprocessing.encoder
    sources = source_of_columns(encoder)
    if len(columns) == len(sources):
        return preprocessing, list(columns)
    used = np.unique(sources[list(columns)])
    remaining = np.flatnonzero(np.isin(sources, used))
    fewer = Encoder(encodings=tuple(encoder.encodings[feature] for feature in used))
    places = np.searchsorted(remaining, columns).tolist()
    return preprocessing.model_copy(update={"encoder": fewer}), places
