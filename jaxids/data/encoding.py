"""Cells to network inputs. Fitted on training rows, in float64, and stored as plain numbers."""

from collections.abc import Callable, Collection, Sequence
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from jaxids.data.cells import Column, Columns, as_numbers, as_text, category_numbers, spread, take
from jaxids.data.settings import DataSettings, Encoding

# Rows encoded at a time: few enough that the block stays in the processor's cache.
_BLOCK_ROWS = 4096
_QUANTILES = 256
_NEGLIGIBLE = 1e-100
# A value far outside the training range must not overflow the network.
LIMIT = 1e4
# Many tools write infinity as the largest float, whose square would overflow.
INFINITE = 1e100
_MIN_CATEGORY_ROWS = 2
MISSING = "(missing)"
_IMPUTERS: dict[str, Callable[[np.ndarray], float]] = {
    "median": np.median,
    "mean": np.mean,
    "zero": lambda values: 0.0,
}


class NumberEncoding(BaseModel):
    """Impute, clip, then scale or interpolate."""

    model_config = ConfigDict(frozen=True)

    kind: Encoding
    feature: str
    fill: float
    # The training range, which infinite cells are brought into.
    low: float
    high: float
    clip: tuple[float, float] | None = None
    offset: float = 0.0
    scale: float = 1.0
    knots: tuple[float, ...] = ()
    levels: tuple[float, ...] = ()

    @classmethod
    def fit(cls, feature: str, cells: Column, settings: DataSettings) -> Self:
        values = as_numbers(cells).astype(np.float64)
        finite = values[np.abs(values) < INFINITE]
        finite = finite if len(finite) else np.zeros(1)
        fill = _IMPUTERS[settings.impute](finite)
        clip = None
        if settings.iqr_clip is not None:
            lower, upper = np.quantile(finite, [0.25, 0.75])
            reach = settings.iqr_clip * (upper - lower)
            clip = (lower - reach, upper + reach) if reach else None
        unscaled = cls(
            kind=settings.encoding,
            feature=feature,
            fill=fill,
            low=finite.min(),
            high=finite.max(),
            clip=clip,
        )
        return cls.model_validate(dict(unscaled) | _fit_scale(unscaled._cleaned(values), settings))

    @property
    def names(self) -> list[str]:
        if self.kind != "bins":
            return [self.feature]
        return [f"{self.feature}[{number}]" for number in range(len(self.knots) - 1)]

    def read(self, column: Column) -> np.ndarray:
        """The values that `write` takes, one for each row."""
        return as_numbers(column)

    def write(self, values: np.ndarray, out: np.ndarray) -> None:
        """Encode values [rows] into `out` [names, rows]."""
        values = self._cleaned(values.astype(np.float64))
        if self.kind == "quantile":
            out[0] = np.interp(values, self.knots, self.levels)
        elif self.kind == "bins":
            knots = np.array(self.knots)[:, None]
            out[:] = np.clip((values - knots[:-1]) / np.diff(knots, axis=0), 0, 1)
        else:
            out[0] = ((values - self.offset) / self.scale).clip(-LIMIT, LIMIT)

    def _cleaned(self, values: np.ndarray) -> np.ndarray:
        if not (np.abs(values) < INFINITE).all():
            odd = [np.isnan(values), values <= -INFINITE, values >= INFINITE]
            values = np.select(odd, [self.fill, self.low, self.high], values)
        if self.clip is not None:
            values = values.clip(*self.clip)
        return np.sign(values) * np.log1p(np.abs(values)) if self.kind == "log" else values


def _fit_scale(values: np.ndarray, settings: DataSettings) -> dict[str, object]:
    # Decayed statistics come this near to zero, and dividing by their spread would overflow.
    values = np.where(np.abs(values) < _NEGLIGIBLE, 0.0, values)
    if settings.encoding == "minmax":
        return {"offset": values.min(), "scale": np.ptp(values) or 1.0}
    if settings.encoding in ("zscore", "log"):
        return {"offset": values.mean(), "scale": values.std() if np.ptp(values) else 1.0}
    levels = np.linspace(0, 1, 1 + (settings.bins if settings.encoding == "bins" else _QUANTILES))
    knots, knot_of = np.unique(np.quantile(values, levels), return_inverse=True)
    if settings.encoding == "bins":
        return {
            "knots": knots.tolist()
            if len(knots) > 1
            else [knots[0], knots[0] + max(1, abs(knots[0]))]
        }
    # A value that spans several quantiles takes the middle one.
    return {
        "knots": knots.tolist(),
        "levels": (np.bincount(knot_of, levels) / np.bincount(knot_of)).tolist(),
    }


class CategoryEncoding(BaseModel):
    """One slot for each common value, and a last one for rare and unseen values."""

    model_config = ConfigDict(frozen=True)

    kind: Literal["onehot", "codes"]
    feature: str
    values: tuple[str, ...]

    @classmethod
    def fit(cls, feature: str, cells: Column, settings: DataSettings) -> Self:
        counts = as_text(cells).value_counts(dropna=False)
        ranked = sorted(
            (-rows, MISSING if pd.isna(value) else value)
            for value, rows in counts.items()
            if rows >= _MIN_CATEGORY_ROWS
        )
        values = sorted({value for _, value in ranked[: settings.max_categories]})
        return cls(kind=settings.categories, feature=feature, values=tuple(values))

    @property
    def names(self) -> list[str]:
        if self.kind == "codes":
            return [self.feature]
        return [f"{self.feature}={value}" for value in (*self.values, "(other)")]

    def read(self, column: Column) -> np.ndarray:
        """The slot of each row."""
        text = as_text(column)
        slots = pd.Index(self.values, dtype="str").get_indexer([*text.categories, MISSING])
        slots = np.where(slots < 0, len(self.values), slots).astype(
            np.min_scalar_type(len(self.values))
        )
        return spread(text, slots[:-1], slots[-1])

    def write(self, values: np.ndarray, out: np.ndarray) -> None:
        """Encode slots [rows] into `out` [names, rows], which holds zeros."""
        if self.kind == "codes":
            out[0] = values / max(len(self.values), 1)
        else:
            out[values, np.arange(len(values))] = 1


def is_numeric(cells: Column) -> bool:
    """Whether most of the distinct values are numbers. The other cells then count as missing."""
    return isinstance(cells, np.ndarray) or 2 * int(np.isnan(category_numbers(cells)).sum()) < max(
        len(cells.categories), 1
    )


class Encoder(BaseModel):
    """The encodings of all features, in the order of the encoded columns.

    With `channels` above 1, `rows.reshape(-1, F // channels, channels)` is the dataset's grid.
    """

    model_config = ConfigDict(frozen=True)

    encodings: tuple[NumberEncoding | CategoryEncoding, ...]
    channels: int = 1

    @classmethod
    def fit(
        cls,
        columns: Columns,
        rows: np.ndarray,
        settings: DataSettings,
        categorical: Collection[str] = (),
        grid: Sequence[Sequence[str]] = (),
    ) -> Self:
        """Fit on the given rows of `columns`. `grid` must hold exactly the columns, or be empty."""
        encodings: list[NumberEncoding | CategoryEncoding] = []
        for name in [name for line in grid for name in line] or columns:
            cells = take(columns[name], rows)
            if name not in categorical and is_numeric(cells):
                encodings.append(NumberEncoding.fit(name, cells, settings))
            else:
                encodings.append(CategoryEncoding.fit(name, cells, settings))
        on_grid = grid and all(len(encoding.names) == 1 for encoding in encodings)
        return cls(encodings=tuple(encodings), channels=len(grid[0]) if on_grid else 1)

    @property
    def features(self) -> tuple[str, ...]:
        """The source columns used."""
        return tuple(encoding.feature for encoding in self.encodings)

    @property
    def names(self) -> tuple[str, ...]:
        """The encoded columns."""
        return tuple(name for encoding in self.encodings for name in encoding.names)

    def encode(self, columns: Columns, rows: np.ndarray) -> np.ndarray:
        """The given rows of `columns` as float32 [rows, names]."""
        values = [encoding.read(columns[encoding.feature]) for encoding in self.encodings]
        edges = np.cumsum([len(encoding.names) for encoding in self.encodings])
        encoded = np.zeros((len(rows), edges[-1]), np.float32)
        for start in range(0, len(rows), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            outs = np.split(encoded[block].T, edges[:-1])
            for encoding, column, out in zip(self.encodings, values, outs, strict=True):
                encoding.write(column[rows[block]], out)
        return encoded
