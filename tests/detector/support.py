"""Flows with awkward names, and the command line without a new process."""

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from jaxids.cli.app import app

CLASSES = ["benign", "=1+1", "[bold]<script>", "-1"]
SMALL = {
    "tune.model": "mlp",
    "tune.space": {
        "layers": 2,
        "dense1": 16,
        "dense2": 16,
        "batch_size": 64,
        "learning_rate": 0.01,
    },
    "tune.optimizer": "random",
    "tune.optimizer_options": {},
    "tune.population": 2,
    "tune.generations": 1,
    "tune.epochs": 1,
    "final.epochs": 3,
    "final.challengers": 0,
    "data.encoding": "zscore",
}


def flows(rows=2400):
    """Overlapping classes, told apart by `size` and `rate`, in the order of their times."""
    random = np.random.default_rng(0)
    labels = random.choice(4, rows, p=[0.55, 0.15, 0.15, 0.15])
    frame = pd.DataFrame(random.normal(size=(rows, 3)), columns=["size", "rate", "noise"])
    frame["size"] += np.array([0, 3, 0, -3])[labels]
    frame["rate"] += 3 * (labels == 2)
    return frame.round(4).assign(
        proto=random.choice(["tcp", "udp"], rows),
        host=[f"10.0.0.{number}" for number in random.integers(5, size=rows)],
        seen=pd.date_range("2024-03-01 00:00:01", periods=rows, freq="7s").astype(str),
        label=np.array(CLASSES)[labels],
    )


def command(*arguments, stdin=None):
    """The command's result. An InputError is raised, as `main` would catch it."""
    return CliRunner().invoke(app, list(map(str, arguments)), stdin, catch_exceptions=False)
