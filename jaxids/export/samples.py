"""Rows to check an export on."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxids.data.cells import as_numbers, as_text
from jaxids.data.encoding import CategoryEncoding, NumberEncoding
from jaxids.data.preprocessing import Preprocessing
from jaxids.data.sources import Source, expand
from jaxids.data.table import Scan, Table, join_tables
from jaxids.export.model import inputs_of

_REAL_ROWS = 4096
_GENERATED_ROWS = 512
_UNUSUAL_SHARE = 0.1


def real_rows(preprocessing: Preprocessing, sources: Sequence[Source]) -> pd.DataFrame:
    """Rows spread over the first few megabytes of each table."""
    inputs, origins = inputs_of(preprocessing), expand(sources, [])
    pieces: list[Table] = []
    for origin in origins:
        scan = Scan([origin], preprocessing.decimal, [], inputs)
        chunk = next(iter(scan))
        scan.require(inputs, "the detector needs")
        stride = -(-len(chunk) * len(origins) // _REAL_ROWS)
        pieces.append(chunk.take(np.arange(0, len(chunk), stride)))
    columns = join_tables(pieces).columns
    return pd.DataFrame(
        {
            column: (as_numbers if one.is_number else as_text)(columns[column])
            for column, one in inputs.items()
        }
    )


def generated_rows(preprocessing: Preprocessing) -> pd.DataFrame:
    """Rows from the training ranges, with missing, infinite and unseen cells among them."""
    random = np.random.default_rng(0)
    encodings = {one.feature: one for one in preprocessing.encoder.encodings}

    def cells(encoding: NumberEncoding | CategoryEncoding | None) -> np.ndarray:
        if not isinstance(encoding, NumberEncoding):
            known = encoding.values if encoding else ()
            return random.choice([*known, "", "never seen"], _GENERATED_ROWS)
        unusual = [np.nan, np.inf, -np.inf, *np.linspace(encoding.low, encoding.high, 16)]
        is_unusual = random.random(_GENERATED_ROWS) < _UNUSUAL_SHARE
        return np.where(is_unusual, random.choice(unusual, _GENERATED_ROWS), encoding.fill)

    return pd.DataFrame({name: cells(encodings.get(name)) for name in inputs_of(preprocessing)})
