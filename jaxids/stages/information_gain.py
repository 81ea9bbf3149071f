"""How much each source feature tells about the label."""

import numpy as np
from sklearn.metrics import mutual_info_score

from jaxids.data.encoding import CategoryEncoding, Encoder
from jaxids.data.selection import source_of_columns


def information_gains(
    encoder: Encoder, rows: np.ndarray, labels: np.ndarray, bins: int
) -> np.ndarray:
    """H(label) - H(label | feature) in bits, for each feature, from encoded `rows`."""
    sources, gains = source_of_columns(encoder), []
    for feature, encoding in enumerate(encoder.encodings):
        encoded = rows[:, sources == feature]
        # One number for each row: a category's slot, or a value that rises with the source's.
        values = encoded @ np.arange(1, encoded.shape[1] + 1, dtype=np.float32)
        if not isinstance(encoding, CategoryEncoding):
            edges = np.quantile(values, np.linspace(0, 1, bins + 1)[1:-1])
            # Counted from both sides, a value that fills whole bins gets a bin to itself.
            values = edges.searchsorted(values, "left") + edges.searchsorted(values, "right")
        gains.append(mutual_info_score(labels, np.unique(values, return_inverse=True)[1]))
    return np.array(gains) / np.log(2)
