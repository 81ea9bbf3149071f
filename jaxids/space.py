"""Search spaces: named values, and their positions in the optimizers' box [-1, 1]^D.

The box is centred because many swarm equations favour the origin, which on [0, 1]^D would be
the smallest network. Each dimension works on the fraction q = (x + 1) / 2 of its coordinate.

Recipes are checked against spaces before JAX is loaded, so this module imports it late.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxids.errors import InputError, unknown_name

if TYPE_CHECKING:
    from jax import Array
    from jax.typing import ArrayLike

Value = int | float | str

# Values are decoded to int32 and float32, where the width of a range must fit too.
_LARGEST: dict[type, float] = {int: 2**30 - 1, float: 1e38}


@dataclass(frozen=True)
class Real:
    """A real number from `low` to `high`, spread evenly, or evenly in its logarithm."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        _settle_bounds(self, float)
        if not isinstance(self.log, bool):
            raise InputError(f"log must be true or false, not {self.log!r}.")
        if self.log and self.low <= 0:
            raise InputError(f"A log range must start above zero, not at {self.low}.")

    def _scaled(self, value: float) -> float:
        return math.log(value) if self.log else value

    def _decode(self, fraction: Array) -> Array:
        xp = fraction.__array_namespace__()
        value = (1 - fraction) * self._scaled(self.low) + fraction * self._scaled(self.high)
        return xp.clip(xp.exp(value) if self.log else value, self.low, self.high)

    def _encode(self, value: Value) -> float:
        start, end = self._scaled(self.low), self._scaled(self.high)
        offset = self._scaled(_inside(self, _as_kind(value, float))) - start
        return offset / (end - start) if end > start else 0.5

    def _named(self, decoded: float) -> float:
        # Rounding to float32 can carry a bound just outside its own range.
        return min(max(float(decoded), self.low), self.high)

    def _setting(self) -> dict[str, Any]:
        return {"low": self.low, "high": self.high, "log": self.log}


@dataclass(frozen=True)
class Integer:
    """A whole number from `low` to `high`, both included, each with an equal share of the box."""

    low: int
    high: int

    def __post_init__(self) -> None:
        _settle_bounds(self, int)

    def _decode(self, fraction: Array) -> Array:
        return self.low + _cell(fraction, self.high - self.low + 1)

    def _encode(self, value: Value) -> float:
        return (_inside(self, _as_kind(value, int)) - self.low + 0.5) / (self.high - self.low + 1)

    def _named(self, decoded: float) -> int:
        return int(decoded)

    def _setting(self) -> dict[str, Any]:
        return {"low": self.low, "high": self.high}


@dataclass(frozen=True)
class Choice:
    """One of several numbers, or of several strings. A string decodes to its index."""

    options: tuple[Value, ...]

    def __post_init__(self) -> None:
        if isinstance(self.options, str) or len(self.options) == 0:
            raise InputError(f"Choices must be a list of at least one, not {self.options!r}.")
        kind = _kind_of(*self.options)
        object.__setattr__(self, "options", tuple(_as_kind(one, kind) for one in self.options))

    def _decode(self, fraction: Array) -> Array:
        index = _cell(fraction, len(self.options))
        return fraction.__array_namespace__().asarray(_codes(self.options))[index]

    def _encode(self, value: Value) -> float:
        if value not in self.options:
            raise InputError(f"{value!r} is not one of {list(self.options)}.")
        return (self.options.index(value) + 0.5) / len(self.options)

    def _named(self, decoded: float) -> Value:
        return self.options[np.abs(_codes(self.options) - decoded).argmin()]

    def _setting(self) -> dict[str, Any]:
        return {"choices": list(self.options)}


@dataclass(frozen=True)
class Fixed:
    """A value that is not searched, and takes no coordinate. A string decodes to 0."""

    value: Value

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", _as_kind(self.value, _kind_of(self.value)))

    def _named(self, decoded: float) -> Value:
        return self.value

    def _setting(self) -> Value:
        return self.value


Dimension = Real | Integer | Choice | Fixed


def extremes(dimension: Dimension) -> tuple[Value, ...]:
    """A range's two ends, or every value that can be chosen."""
    if isinstance(dimension, Fixed):
        return (dimension.value,)
    return dimension.options if isinstance(dimension, Choice) else (dimension.low, dimension.high)


@dataclass(frozen=True, init=False)
class Space:
    """Named dimensions, which take their coordinates in the order given.

    >>> space = Space({"units": Integer(16, 256), "activation": Choice(("relu", "tanh"))})
    >>> space.named(space.decode([-1.0, 0.5]))
    {'units': 16, 'activation': 'tanh'}
    """

    _items: tuple[tuple[str, Dimension], ...]

    def __init__(self, dimensions: Mapping[str, Dimension]) -> None:
        for name, dimension in dimensions.items():
            if not isinstance(dimension, Dimension):
                raise InputError(
                    f"Dimension {name!r} is {dimension!r}. Give a Real, Integer, Choice or Fixed."
                )
        object.__setattr__(self, "_items", tuple(dimensions.items()))

    def __repr__(self) -> str:
        return f"Space({dict(self._items)})"

    @property
    def dimensions(self) -> Mapping[str, Dimension]:
        return MappingProxyType(dict(self._items))

    @property
    def size(self) -> int:
        """The number of searched coordinates."""
        return len(self._searched())

    def decode(self, positions: ArrayLike) -> dict[str, Array]:
        """Turn positions [..., size] into a float32 or int32 array [...] for each name."""
        import chex
        import jax.numpy as jnp

        fractions = (jnp.clip(jnp.asarray(positions, jnp.float32), -1, 1) + 1) / 2
        chex.assert_shape(fractions, (..., self.size))
        columns = iter(jnp.unstack(fractions, axis=-1) if self.size else ())
        return {
            name: jnp.full(fractions.shape[:-1], _codes((dimension.value,))[0])
            if isinstance(dimension, Fixed)
            else dimension._decode(next(columns))
            for name, dimension in self._items
        }

    def named(self, decoded: Mapping[str, ArrayLike]) -> dict[str, Value]:
        """Turn one candidate's decoded scalars into Python values, and indices into strings."""
        return {
            name: dimension._named(np.asarray(decoded[name]).item())
            for name, dimension in self._items
        }

    def encode(self, named: Mapping[str, Value]) -> np.ndarray:
        """Find a float32 position [size] that decodes to `named`. Fixed names are not read."""
        self._check_names(named)
        fractions = []
        for name, dimension in self._searched().items():
            if name not in named:
                raise InputError(f"Dimension {name!r} has no value. Give one for every dimension.")
            try:
                fractions.append(dimension._encode(named[name]))
            except InputError as error:
                raise InputError(f"Dimension {name!r}: {error}") from None
        return (2 * np.array(fractions) - 1).astype(np.float32)

    def override(self, settings: Mapping[str, Any]) -> Space:
        """Replace dimensions by settings in TOML form. Each keeps its type of value.

        ==========================  ======================================================
        `64`                        fixed
        `[32, 256]`                 a range on the same scale; two choices over a `Choice`
        `[32, 64, 128]`             choices
        `{low, high, log}`          a range; without `log`, on the same scale
        `{choices = [32, 256]}`     choices
        ==========================  ======================================================
        """
        self._check_names(settings)
        dimensions = dict(self._items)
        for name, setting in settings.items():
            try:
                dimensions[name] = _from_setting(setting, dimensions[name])
            except InputError as error:
                raise InputError(f"Dimension {name!r}: {error}") from None
        return Space(dimensions)

    def to_settings(self) -> dict[str, Any]:
        """Write every dimension in the explicit form that `override` reads back."""
        return {name: dimension._setting() for name, dimension in self._items}

    def _searched(self) -> dict[str, Real | Integer | Choice]:
        return {name: one for name, one in self._items if not isinstance(one, Fixed)}

    def _check_names(self, given: Mapping[str, Any]) -> None:
        for name in given:
            if name not in self.dimensions:
                raise unknown_name("dimension", name, self.dimensions)


def _from_setting(setting: Any, current: Dimension) -> Dimension:
    match current:
        case Choice(options):
            kind = type(options[0])
        case Fixed(value):
            kind = type(value)
        case _:
            kind = type(current.low)
    takes_ranges = kind is not str and not isinstance(current, Choice)
    same_scale = isinstance(current, Real) and current.log

    match setting:
        case [low, high] if takes_ranges:
            return _range(low, high, same_scale, kind)
        case {"low": low, "high": high, **rest} if rest.keys() <= {"log"}:
            return _range(low, high, rest.get("log", same_scale), kind)
        case {"choices": [*listed], **rest} if not rest:
            return Choice(tuple(_as_kind(option, kind) for option in listed))
        case [*listed]:
            return _from_setting({"choices": listed}, current)
        case {}:
            raise InputError(
                f"Cannot read {setting!r}. Write {{low = ..., high = ..., log = ...}}"
                " or {choices = [...]}."
            )
        case _:
            return Fixed(_as_kind(setting, kind))


def _range(low: Any, high: Any, log: Any, kind: type) -> Real | Integer:
    if kind is float:
        return Real(low, high, log)
    if kind is str:
        raise InputError("Names have no range. List the choices.")
    if log:
        raise InputError("Whole numbers have no log range. List choices, such as [32, 64, 128].")
    return Integer(low, high)


def _kind_of(*values: Any) -> type:
    if isinstance(values[0], str):
        return str
    return int if all(isinstance(value, int | np.integer) for value in values) else float


def _as_kind(value: Any, kind: type) -> Any:
    """Convert `value` to int, float or str, refusing whatever would change its meaning."""
    if kind is str:
        if not isinstance(value, str):
            raise InputError(f"Expected a name, not {value!r}.")
        return str(value)
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer | np.floating):
        raise InputError(f"Expected a number, not {value!r}.")
    if not -_LARGEST[kind] <= value <= _LARGEST[kind]:
        raise InputError(f"Expected a finite number within ±{_LARGEST[kind]}, not {value}.")
    if kind is int and value != int(value):
        raise InputError(f"Expected a whole number, not {value}.")
    return kind(value)


def _settle_bounds(dimension: Real | Integer, kind: type) -> None:
    low, high = _as_kind(dimension.low, kind), _as_kind(dimension.high, kind)
    if low > high:
        raise InputError(f"The range from {low} to {high} is empty. Put the lower bound first.")
    object.__setattr__(dimension, "low", low)
    object.__setattr__(dimension, "high", high)


def _inside(dimension: Real | Integer, value: float) -> float:
    if not dimension.low <= value <= dimension.high:
        raise InputError(f"{value} is outside the range {dimension.low} to {dimension.high}.")
    return value


def _cell(fraction: Array, count: int) -> Array:
    """Which of `count` equal cells of [0, 1] holds `fraction`."""
    return (fraction * count).astype(np.int32).clip(0, count - 1)


def _codes(options: tuple[Value, ...]) -> np.ndarray:
    """What stands for each option on the device."""
    if isinstance(options[0], str):
        return np.arange(len(options), dtype=np.int32)
    return np.array(options, np.int32 if isinstance(options[0], int) else np.float32)
