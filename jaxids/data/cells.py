"""Columns of cells. Every format is parsed here, so `0`, `0.0` and `0x00` are one value.

A column is an array of numbers, in the narrowest type that holds them exactly, or a
`Categorical` when some cell is text. Numbers inside a text column have one spelling.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import union_categoricals

from jaxids.data.settings import Decimal

type Column = np.ndarray | pd.Categorical
type Columns = dict[str, Column]

PADDING = " \t\r\n\0\u00a0\u200b\ufeff"
MISSING_SPELLINGS = pa.array(
    ["", "-", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "(empty)", "\\n"]
)
BOOLEANS = pa.array(["true", "false"])
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_HEXADECIMAL = r"^0x[0-9a-f]{1,16}$"
_THOUSANDS = {".": "[,' \u2019]", ",": "[.' \u2019]"}
_PROBE_CELLS = 32
_GROWTH = 8
_HASHED_ROWS = 1 << 15


def parse_cells(cells: pa.Array, decimal: Decimal = ".") -> Column:
    """Turn Arrow cells of any flat type into a column."""
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return _narrow(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    cells = cells.cast(pa.string())
    if decimal == ".":
        try:
            # Arrow is slow to fail on a long column of text, so a few cells go first.
            cells[:_PROBE_CELLS].cast(pa.float64())
            return _narrow(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))
        except pa.ArrowInvalid:
            pass
    encoded = cells.dictionary_encode(null_encoding="encode")
    codes = encoded.indices.to_numpy()
    numbers, texts = _interpret(encoded.dictionary, decimal)
    if texts.null_count == len(texts):
        return _narrow(numbers)[codes]
    return _categorical(pc.coalesce(texts, _spell(numbers)))[codes]


def _interpret(cells: pa.Array, decimal: Decimal) -> tuple[np.ndarray, pa.Array]:
    """Each cell as a number (else NaN) and as text (else null). A missing cell is neither."""
    trimmed = pc.utf8_trim(pc.utf8_normalize(cells.fill_null(""), "NFKC"), PADDING)
    lower = pc.replace_substring(pc.utf8_lower(trimmed), "\u2212", "-")
    mark = _THOUSANDS[decimal]
    grouped = pc.match_substring_regex(
        lower, rf"^[+-]?[1-9]\d{{0,2}}({mark}\d{{3}})+([{decimal}]\d*)?$"
    )
    if decimal == ",":  # An address such as 192.168.100.150 also looks like grouped digits.
        grouped = pc.and_not(
            grouped, pc.match_substring_regex(lower, r"^([12]?\d?\d\.){3}[12]\d\d$")
        )
    plain = pc.if_else(grouped, pc.replace_substring_regex(lower, mark, ""), lower)
    plain = pc.replace_substring(plain, decimal, ".")
    numbers = pc.if_else(pc.match_substring_regex(plain, _NUMBER), plain, None).cast(pa.float64())
    integers = pc.if_else(pc.match_substring_regex(lower, _HEXADECIMAL), lower, None)
    numbers = pc.coalesce(numbers, integers.cast(pa.uint64()).cast(pa.float64(), safe=False))
    texts = pc.if_else(pc.is_in(lower, BOOLEANS), lower, trimmed)
    texts = pc.if_else(pc.or_(numbers.is_valid(), pc.is_in(lower, MISSING_SPELLINGS)), None, texts)
    return numbers.to_numpy(zero_copy_only=False), texts


def _narrow(numbers: np.ndarray) -> np.ndarray:
    """Most traffic columns are small counts: storing them so keeps a large table in memory."""
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in (np.uint8, np.float32):
            narrow = numbers.astype(dtype)
            if ((narrow == numbers) | (narrow != narrow)).all():
                return narrow
    return numbers


def _spell(numbers: np.ndarray) -> pa.Array:
    return pa.array(numbers.astype(np.float64) + 0.0, from_pandas=True).cast(pa.string())


def _categorical(texts: pa.Array) -> pd.Categorical:
    encoded = texts.dictionary_encode()
    categories = pd.Index(encoded.dictionary.to_pandas(), dtype="str")
    return pd.Categorical.from_codes(encoded.indices.fill_null(-1).to_numpy(), categories)


def text_column(texts: Iterable[str | None]) -> pd.Categorical:
    """A column of these very texts, unparsed."""
    return _categorical(pa.array(texts, pa.string()))


def spread(column: pd.Categorical, values: np.ndarray, missing: float) -> np.ndarray:
    """Give each cell the entry of `values` [categories] that belongs to its category."""
    return np.append(values, np.array(missing, values.dtype))[column.codes]


def category_numbers(column: pd.Categorical) -> np.ndarray:
    """The number that each category spells, or NaN."""
    return _interpret(pa.array(column.categories.to_numpy(), pa.string()), ".")[0]


def as_numbers(column: Column) -> np.ndarray:
    """The column as numbers, with NaN for text."""
    if isinstance(column, np.ndarray):
        return column
    return spread(column, category_numbers(column), np.nan)


def as_text(column: Column) -> pd.Categorical:
    """The column as categories."""
    if isinstance(column, pd.Categorical):
        return column
    codes, numbers = pd.factorize(column, use_na_sentinel=False)
    return _categorical(_spell(numbers))[codes]


def take(column: Column, rows: np.ndarray) -> Column:
    """Some rows of a column, with no trace of the others."""
    cells = column[rows]
    if isinstance(cells, np.ndarray):
        return cells
    used = np.bincount(cells.codes + np.intp(1), minlength=len(cells.categories) + 1)[1:] > 0
    codes = spread(cells, np.cumsum(used, dtype=np.int32) - 1, -1)
    return pd.Categorical.from_codes(codes, cells.categories[used])


class ColumnBuilder:
    """Joins the pieces of one column as they arrive. The result is text if any piece is.

    Numbers go into one growing buffer. Keeping the pieces until the end would double the peak
    memory, because the allocator does not give their space back.
    """

    def __init__(self) -> None:
        self.rows = 0
        self._numbers = np.empty(0, np.uint8)
        self._texts: list[pd.Categorical] = []

    def append(self, piece: Column) -> None:
        start, self.rows = self.rows, self.rows + len(piece)
        if self._texts or isinstance(piece, pd.Categorical):
            self._texts = self._texts or [as_text(self._numbers[:start])]
            self._texts.append(as_text(piece))
            return
        dtype = np.promote_types(self._numbers.dtype, piece.dtype)
        if self.rows > len(self._numbers) or dtype != self._numbers.dtype:
            grown = np.empty(_GROWTH * self.rows, dtype)  # Pages cost nothing until written.
            grown[:start] = self._numbers[:start]
            self._numbers = grown
        self._numbers[start : self.rows] = piece

    def pad(self, rows: int) -> None:
        """Add missing cells until there are `rows`."""
        if rows > self.rows:
            self.append(np.full(rows - self.rows, np.nan, np.float32))

    def build(self) -> Column:
        return union_categoricals(self._texts) if self._texts else self._numbers[: self.rows]


def hash_rows(columns: Iterable[Column], rows: int, seed: int = 0) -> np.ndarray:
    """A uint64 for each row that depends on its values, and not on how they are stored."""
    hashes = np.full(rows, seed % 2**64, np.uint64)
    for column in columns:
        text_bits = _text_bits(column) if isinstance(column, pd.Categorical) else None
        for start in range(0, rows, _HASHED_ROWS):
            block = slice(start, start + _HASHED_ROWS)
            _mix(
                hashes[block],
                _number_bits(column[block]) if text_bits is None else text_bits[block],
            )
    return hashes


def _mix(hashes: np.ndarray, bits: np.ndarray) -> None:
    hashes ^= bits
    hashes ^= hashes >> np.uint64(32)  # Whole numbers differ only in their high bits.
    hashes *= np.uint64(0x9E3779B97F4A7C15)
    hashes ^= hashes >> np.uint64(29)


def _number_bits(numbers: np.ndarray) -> np.ndarray:
    wide = np.add(numbers, 0.0, dtype=np.float64)  # Adding zero turns -0.0 into 0.0.
    if numbers.dtype.kind == "f":
        wide[np.isnan(wide)] = np.nan  # NaN has many bit patterns.
    return wide.view(np.uint64)


def _text_bits(column: pd.Categorical) -> np.ndarray:
    numbers = category_numbers(column)
    texts = pd.util.hash_array(column.categories.to_numpy(), categorize=False)
    bits = np.where(np.isnan(numbers), texts, _number_bits(numbers))
    return spread(column, bits, _number_bits(np.array([np.nan]))[0])
