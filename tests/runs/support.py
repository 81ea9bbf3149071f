"""Searches small enough for a test, over the built-in recipes."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd

from jaxids.runs.folder import RunFolder

_DENSE = {"filters": [2, 6], "dense1": [8, 16], "dense2": [8, 16], "batch_size": [32, 64]}
_LSTM = {"layers": [1, 2], "units": [4, 12], "batch_size": [32, 64]}
SPACES = {
    "auto": {"steps": [0, 8], "layers": 2, "dense1": [4, 8], "dense2": 8, "batch_size": 128},
    "fw-cnn": _DENSE,
    "fw-cnn-printed": _DENSE,
    "fa-woa-gwo-lstm": _LSTM,
    "woa-gwo-lstm": {"units": [4, 12], "batch_size": [32, 64]},
    "mgo-cnn": _DENSE,
    "fox-tcn-dbo": {"blocks": [1, 2], "channels": [4, 8], "kernel": [2, 3], "batch_size": [32, 64]},
}


def traffic(rows=600):
    """Three classes, told apart by `size` and `rate`. The other columns are noise."""
    random = np.random.default_rng(0)
    labels = random.integers(3, size=rows)
    frame = pd.DataFrame(random.normal(size=(rows, 4)), columns=["size", "rate", "noise", "hum"])
    frame["size"] += 4 * (labels == 1)
    frame["rate"] += 4 * (labels == 2)
    frame["proto"] = random.choice(["tcp", "udp"], rows)
    return frame.round(4).assign(label=np.array(["benign", "dos", "[bold]scan"])[labels])


def small(recipe, **overrides):
    settings = {f"tune.space.{name}": value for name, value in SPACES[recipe].items()}
    if recipe != "fw-cnn-printed":
        settings["tune.space.learning_rate"] = [0.01, 0.03]
    for stage in ("select", "tune", "ensemble"):
        settings |= {f"{stage}.population": 4, f"{stage}.generations": 3}
    settings |= {"tune.rows": 1.0, "tune.epochs": 3, "final.epochs": 10, "ensemble.trees": 5}
    settings["final.challengers"] = 2 if recipe == "fw-cnn" else 0
    if recipe == "auto":
        settings |= {"budget": "none", "ensemble.networks": 3, "final.epochs": 3}
    if recipe == "fa-woa-gwo-lstm":
        settings |= {"ensemble.networks": 2, "data.window": 3}
    return settings | {key.replace("__", "."): value for key, value in overrides.items()}


def as_options(settings):
    return [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]


def jaxids_command(*arguments, **options):
    command = [sys.executable, "-m", "jaxids", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def store_recipe(run, asked, used=None):
    """Make a run unfinished, and as if it had been begun with another recipe."""
    folder = RunFolder(run)
    manifest = folder.read_manifest()
    manifest.asked, manifest.finished = asked.to_table(), False
    folder.write_recipe(used or asked, manifest)


def stored(run):
    """What must be the same in two runs of one search."""
    files = [run / "trials.csv", *sorted((run / "detector").iterdir())]
    return {file.name: file.read_bytes() for file in files}
