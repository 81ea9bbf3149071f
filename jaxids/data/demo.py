"""Synthetic flow records, so that a first run needs no download."""

import numpy as np
import pandas as pd

_ROWS = {"benign": 6000, "flood": 2600, "scan": 1800, "brute_force": 1100, "exfiltration": 500}
_COUNTS = ("packets_out", "packets_in", "bytes_out", "bytes_in", "peers", "ports_touched")
_DURATIONS = ("duration", "gap_mean", "gap_spread", "round_trip", "idle")
_SHARES = (
    "syn_share",
    "reset_share",
    "retry_share",
    "push_share",
    "error_share",
    "entropy",
    "novelty",
)
_CATEGORIES = {"protocol": ("tcp", "udp", "icmp"), "service": ("http", "tls", "dns", "ssh", "smb")}
_TRAITS = 7
_BEHAVIOURS = 10
_SPREAD = 0.55


def demo_traffic() -> pd.DataFrame:
    """12,000 flows in five classes, the same on every call.

    Each class is a mixture of behaviours, which are clusters in a space of hidden traits, and
    every column blends all the traits. No single column tells much, and the clusters overlap.
    """
    # The legacy generator, because NumPy promises that its stream will never change.
    random = np.random.RandomState(0)
    labels = random.permutation(np.repeat(np.arange(len(_ROWS)), list(_ROWS.values())))
    centres = random.normal(size=(len(_ROWS), _BEHAVIOURS, _TRAITS))
    traits = centres[labels, random.randint(_BEHAVIOURS, size=len(labels))]
    traits += _SPREAD * random.normal(size=traits.shape)

    def blend() -> np.ndarray:
        direction = random.normal(size=_TRAITS)
        return traits @ direction / np.linalg.norm(direction) + 0.1 * random.normal(
            size=len(labels)
        )

    columns = {
        name: np.array(values)[np.argmax([blend() for _ in values], axis=0)]
        for name, values in _CATEGORIES.items()
    }
    columns |= {name: np.exp(4 + 0.4 * blend()).round() for name in _COUNTS}
    columns |= {name: np.exp(0.4 * blend()).round(3) for name in _DURATIONS}
    columns |= {name: (1 / (1 + np.exp(-blend()))).round(3) for name in _SHARES}
    return pd.DataFrame({**columns, "label": np.array(list(_ROWS))[labels]})
