"""Convert checkpoints of format 1. No other module knows that format."""

import re
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]

_TRIAL_ARRAY = re.compile(r"lanes-(\d+)-(params|solver_state-1-mu|solver_state-1-nu)-(.+)")
_BEST_ARRAY = re.compile(r"best-(\d+)-(.+)")
_FIELDS = {
    "params": "weights",
    "solver_state-1-mu": "first_moment",
    "solver_state-1-nu": "second_moment",
}
_SCORE_COUNT = 5


def migrate_checkpoint(arrays: Arrays, notes: dict[str, Any]) -> tuple[Arrays, dict[str, Any]]:
    """Return the `arrays` and `notes` of a format 1 checkpoint in format 2."""
    if "fitting" in notes:
        arrays, fitting = _migrate_fitting(arrays, notes["fitting"])
        return arrays, notes | {"fitting": fitting}
    if "engine" in notes:
        # A generation in progress is trained again. The optimizer's state is from before it.
        engine = notes.pop("engine")
        seconds = engine.get("seconds", {})
        slowdowns = [seconds["measured"] / seconds["predicted"]] if seconds.get("measured") else []
        arrays = {name: array for name, array in arrays.items() if name.startswith("swarm-")}
        in_progress = {"population": ""} if engine.get("trainees") else {}
        return arrays, notes | {"scorer": {"slowdowns": slowdowns, **in_progress}}
    return arrays, notes


def _migrate_fitting(arrays: Arrays, notes: dict[str, Any]) -> tuple[Arrays, dict[str, Any]]:
    networks, is_inside_epoch = notes["trainees"], notes["is_under_way"]
    indices = [
        index
        for index, one in enumerate(networks)
        if one["waits"] or (one["step"] == 0 and (one["goal"] or not is_inside_epoch))
    ]
    migrated = {
        "trials/step_counts": np.array([networks[index]["step"] for index in indices], np.int32),
        "trials/is_scored": np.zeros(len(indices), bool),
        "trials/scores": np.full((_SCORE_COUNT, len(indices)), np.nan, np.float32),
    }
    for name, array in arrays.items():
        if match := _TRIAL_ARRAY.fullmatch(name):
            position, field = indices.index(int(match[1])), _FIELDS[match[2]]
            migrated[f"trials/{position}/{field}/{match[3].replace('-', '/')}"] = array[0]
        elif match := _BEST_ARRAY.fullmatch(name):
            migrated[f"best/{match[1]}/weights/{match[2].replace('-', '/')}"] = array
    shard_targets = [
        [networks[index]["goal"] for index in indices],
        [notes["leg_steps"][index] for index in indices],
    ]
    return {f"fitting-{name}": array for name, array in migrated.items()}, {
        "epoch": notes["epoch"],
        "shard_index": notes["shard"],
        # Format 1 recorded a score before its epoch ended. That epoch is evaluated again.
        "histories": [one["history"][: notes["epoch"]] for one in networks],
        "indices": indices,
        "targets": shard_targets if is_inside_epoch else None,
    }
