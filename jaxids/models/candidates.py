"""Candidates as the networks read them: a column of numbers for each hyper-parameter."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxids.errors import InputError, unknown_name
from jaxids.models.family import Configuration, Family, Values
from jaxids.space import Choice, Dimension, Space, Value, extremes

_SAMPLE_SEED = 0x5A3B1E  # no benchmark draws its population with it
_LEAST = {"dropout": 0, "weight_decay": 0, "balance": 0, "anneal": 0}


def decode(family: Family, space: Space, positions: Array) -> dict[str, Array]:
    """Decode positions `[candidates, space.size]`.

    A space numbers names by its own choices, but a network numbers them by its family's.
    """
    values = space.decode(positions)
    for name, dimension in space.dimensions.items():
        if isinstance(extremes(dimension)[0], str):
            codes = [_code(family, name, option) for option in extremes(dimension)]
            values[name] = jnp.asarray(codes)[values[name]]
    return values


@functools.lru_cache(maxsize=32)
def sample_space(family: Family, space: Space, count: int) -> dict[str, np.ndarray]:
    """Return the host columns of `count` configurations drawn uniformly from `space`."""
    # Powers of two, so that few sizes are compiled.
    shape = (2 ** (count - 1).bit_length(), space.size)
    positions = np.random.default_rng(_SAMPLE_SEED).uniform(-1, 1, shape).astype(np.float32)
    values = jax.device_get(_jitted_decode(family, space, jax.device_put(positions)))
    return take(values, np.arange(count))


_jitted_decode = jax.jit(decode, static_argnums=(0, 1))


def stack(family: Family, configurations: Sequence[Configuration]) -> dict[str, np.ndarray]:
    """Turn named values into columns."""
    return _columns(family, [family.spread(one) for one in configurations])


def unstack(family: Family, space: Space, values: Values) -> list[Configuration]:
    """Turn columns of values from `space` into named values."""

    def named(name: str, code: np.number) -> Value:
        options = extremes(family.space.dimensions[name])
        if isinstance(options[0], str):
            return options[int(code)]
        # `str` gives the shortest decimal of a float32, which may lie just outside the space.
        return _nearest(type(options[0])(str(code)), space.dimensions[name])

    names = list(space.dimensions)
    rows = zip(*(np.asarray(values[name]) for name in names), strict=True)
    return [family.gather(dict(zip(names, map(named, names, row), strict=True))) for row in rows]


def take(values: Values, index: int | Sequence[int] | np.ndarray) -> dict[str, np.ndarray]:
    """Pick candidates, or with a bare index one candidate's scalars."""
    return {name: column[np.asarray(index)] for name, column in values.items()}


def identity(configuration: Configuration) -> tuple:
    """Equal for configurations that are the same on the device."""
    return tuple(
        (name, np.float32(value) if isinstance(value, float) else value)
        for name, value in sorted(configuration.items())
    )


def distinct(configurations: Iterable[Configuration]) -> list[Configuration]:
    """The configurations without repeats, in order."""
    firsts: dict[tuple, Configuration] = {}
    for configuration in configurations:
        firsts.setdefault(identity(configuration), configuration)
    return list(firsts.values())


def corners(family: Family, space: Space) -> dict[str, np.ndarray]:
    """The lowest and the highest of every value. Between them they need the largest sizes."""
    limits = {name: extremes(dimension) for name, dimension in space.dimensions.items()}
    structures = itertools.product(*(limits[name] for name in family.structural))
    ends = [
        {name: end(options) for name, options in limits.items()}
        | dict(zip(family.structural, structure, strict=True))
        for structure in structures
        for end in (min, max)
    ]
    return _columns(family, ends)


def check(family: Family, space: Space) -> None:
    """Refuse a space that reaches values with which no network can be built."""
    least = _LEAST | dict(family.least)
    for name, dimension in space.dimensions.items():
        for value in extremes(dimension):
            _code(family, name, value)
            if isinstance(value, str):
                continue
            if name == "dropout" and not 0 <= value < 1:
                raise InputError(f"dropout must be at least 0 and below 1, not {value}.")
            if name in least and value < least[name]:
                raise InputError(f"{name} must be at least {least[name]}, not {value}.")
            if value > family.most.get(name, value):
                raise InputError(f"{name} must be at most {family.most[name]}, not {value}.")
            if name not in least and value <= 0:
                raise InputError(f"{name} must be above 0, not {value}.")


def untuned(family: Family, space: Space) -> Configuration:
    """The family's untuned configuration, or the nearest one that `space` allows."""
    return nearest(family, space, {})


def nearest(family: Family, space: Space, wanted: Configuration) -> Configuration:
    """The configuration of `space` nearest to `wanted`. What it leaves out is untuned."""
    check(family, family.space.override(family.spread(wanted)))
    return family.gather(_nearest_named(family, space, wanted))


def position(family: Family, space: Space, configuration: Configuration) -> np.ndarray:
    """Where a configuration lies in the optimizers' box."""
    return space.encode(_nearest_named(family, space, configuration))


def _nearest_named(family: Family, space: Space, wanted: Configuration) -> Configuration:
    named = {**family.untuned, **family.spread(wanted)}
    return {name: _nearest(named[name], one) for name, one in space.dimensions.items()}


def _columns(family: Family, rows: Sequence[Configuration]) -> dict[str, np.ndarray]:
    return {
        name: np.array([_code(family, name, one[name]) for one in rows])
        for name in family.space.dimensions
    }


def _nearest(value: Any, dimension: Dimension) -> Value:
    allowed: Any = extremes(dimension)
    if isinstance(value, str):
        return value if value in allowed else allowed[0]
    if isinstance(dimension, Choice):
        return min(allowed, key=lambda option: abs(option - value))
    return type(allowed[0])(min(max(value, allowed[0]), allowed[-1]))


def _code(family: Family, name: str, value: Value) -> np.number:
    known = extremes(family.space.dimensions[name])
    if not isinstance(value, str):
        return np.int32(value) if isinstance(known[0], int) else np.float32(value)
    if value not in known:
        raise unknown_name(name, value, map(str, known))
    return np.int32(known.index(value))
