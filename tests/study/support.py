"""Studies small enough for a test."""

import copy

import tomli_w

from tests.runs.support import traffic

# One shape in all, so that little is compiled.
STUDY = {
    "recipe": "fa-woa-gwo-lstm",
    "seeds": 2,
    "settings": {
        "data.window": 1,
        "tune.model": "mlp",
        "tune.space": {"layers": 2, "dense1": 8, "dense2": 8, "batch_size": 64},
        "tune.space.learning_rate": [0.001, 0.03],
        "tune.epochs": 1,
        "final.epochs": 3,
        "ensemble.networks": 2,
        "ensemble.trees": 5,
        **{f"{stage}.population": 4 for stage in ("select", "tune", "ensemble")},
        **{f"{stage}.generations": 2 for stage in ("select", "tune", "ensemble")},
    },
    "datasets": {"traffic": {"data": "traffic.csv"}},
    "variants": {
        "all": {},
        "one network": {"settings": {"ensemble.enabled": False}},
        "tree": {"baseline": "tree", "features": "selected"},
    },
}
STABLE_TABLES = ("scores", "spread", "tests", "ranks")


def write_study(folder, settings=None, **changes):
    """The study's file, beside its data. `settings` adds to the study's own."""
    table = copy.deepcopy(STUDY) | changes
    table["settings"] |= settings or {}
    traffic(300).to_csv(folder / "traffic.csv", index=False)
    (folder / "study.toml").write_text(tomli_w.dumps(table), encoding="utf-8")
    return folder / "study.toml"


def stable_tables(study):
    """The tables that hold no times."""
    files = (file for file in (study / "tables").iterdir() if file.stem in STABLE_TABLES)
    tables = {file.name: file.read_text(encoding="utf-8") for file in files}
    assert len(tables) == 3 * len(STABLE_TABLES)
    return tables
