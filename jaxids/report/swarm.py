"""How a stage's swarm moved, generation by generation."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd


def searched_columns(trials: pd.DataFrame, settings: Mapping[str, Any]) -> dict[str, bool]:
    """The searched columns in which candidates differ, and whether each is logarithmic."""
    space = settings.get("space") or dict.fromkeys(trials.filter(regex=r"^(mask|weight\d+)$"))
    # A space over several families has `tcn_blocks` where the trials have `blocks`.
    models = settings.get("model", "")
    prefixes = ["", *(f"{model}_" for model in (models if isinstance(models, list) else ()))]
    columns = {}
    for name, values in trials.items():
        dimensions = [space[prefix + name] for prefix in prefixes if prefix + name in space]
        if dimensions and values.nunique() > 1:
            columns[name] = all(isinstance(one, dict) and one.get("log") for one in dimensions)
    return columns


def is_quantity(values: pd.Series) -> bool:
    return pd.api.types.is_any_real_numeric_dtype(values)


def convergence(finished: pd.DataFrame) -> pd.DataFrame:
    """By generation: the `best` fitness so far, and the quartiles `low`, `median` and `high`."""
    fitness = finished.groupby("generation")["fitness"]
    quartiles = {"low": 0.25, "median": 0.5, "high": 0.75}
    columns = {name: fitness.quantile(share) for name, share in quartiles.items()}
    return pd.DataFrame({"best": fitness.min().cummin(), **columns})


def diversity(trials: pd.DataFrame, searched: Mapping[str, bool]) -> pd.Series:
    """By generation: the root-mean-square difference of two candidates drawn from it.

    `searched` gives the columns to compare, and whether each is logarithmic. A number's difference
    is a share of the range that the whole search covered. Names, and the places of a mask, differ
    by 0 or 1.
    """
    generations, squares = trials["generation"], []
    for name, values in trials[list(searched)].items():
        if name == "mask":
            squares.append(_mask_mismatch(values, generations))
        elif is_quantity(values):
            scaled = np.log(values) if searched[name] else values
            shares = scaled / (scaled.max() - scaled.min())
            squares.append(2 * shares.groupby(generations).var(ddof=0))
        else:
            shares = values.groupby(generations).value_counts(normalize=True)
            squares.append(1 - (shares**2).groupby(level=0).sum())
    return pd.concat(squares, axis=1).mean(axis=1).sort_index() ** 0.5


def _mask_mismatch(masks: pd.Series, generations: pd.Series) -> pd.Series:
    letters = np.frombuffer("".join(masks.tolist()).encode(), np.uint8).reshape(len(masks), -1)
    numbers, starts, sizes = np.unique(generations, return_index=True, return_counts=True)
    kept = np.add.reduceat(letters == ord("x"), starts, dtype=np.float32) / sizes[:, None]
    return pd.Series((2 * kept * (1 - kept)).mean(axis=1), numbers)
