"""A detector's folder: `detector.json`, and its arrays in a NumPy archive. Nothing is pickled."""

import dataclasses
import hashlib
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from pydantic import ValidationError

from jaxids.data.preprocessing import Preprocessing
from jaxids.detector.alarms import BenignScores
from jaxids.detector.detector import Detector
from jaxids.detector.forest import Forest
from jaxids.detector.member import Member
from jaxids.detector.neighbours import Neighbours
from jaxids.detector.network import TrainedNetwork
from jaxids.detector.svm import SupportVectors
from jaxids.errors import InputError
from jaxids.files import read_versioned, replacing, write_versioned
from jaxids.models import FAMILIES

_KINDS = {one.kind: one for one in (TrainedNetwork, Neighbours, Forest, SupportVectors)}
_DESCRIPTION = "detector.json"
_SCORES = "benign_scores"


def save_detector(detector: Detector, folder: Path) -> None:
    """Write `folder`. A detector already there stays whole until the new one is."""
    trees = {
        str(number): {"kind": member.kind, **member.to_tree()}
        for number, member in enumerate(detector.members)
    }
    leaves = flatten_dict(trees, sep="/")
    arrays: dict[str, Any] = {k: v for k, v in leaves.items() if isinstance(v, np.ndarray)}
    if detector.benign_scores is not None:
        arrays |= flatten_dict({_SCORES: dataclasses.asdict(detector.benign_scores)}, sep="/")
    archive = io.BytesIO()
    np.savez(archive, **arrays)
    name = _archive_name(archive.getvalue())

    folder.mkdir(exist_ok=True)
    with replacing(folder / name) as path:
        path.write_bytes(archive.getvalue())
    description = {
        "arrays": name,
        "members": unflatten_dict({k: v for k, v in leaves.items() if k not in arrays}, sep="/"),
        "weights": list(detector.weights),
        "benign": detector.benign,
        "temperature": detector.temperature,
        "threshold": detector.threshold,
        "columns": list(detector.columns),
        "preprocessing": json.loads(detector.preprocessing.to_json()),
    }
    write_versioned(folder / _DESCRIPTION, description)
    for stale in set(folder.glob("arrays-*.npz")) - {folder / name}:
        stale.unlink()


def load_detector(path: Path, trust_code: bool = False) -> Detector:
    """Open a run's folder, or a bare detector's. Code that it names needs `trust_code`."""
    folder = path if (path / _DESCRIPTION).exists() else path / "detector"
    if not (folder / _DESCRIPTION).exists():
        raise InputError(
            f"{path} holds no detector. Give a finished run, or its detector folder. "
            "`jaxids resume` finishes a run that was stopped."
        )
    try:
        return _read_detector(folder, trust_code)
    except (KeyError, TypeError, AttributeError, ValidationError) as error:
        raise InputError(
            f"{folder / _DESCRIPTION} is damaged ({error!r}). Copy the detector's folder again."
        ) from None


def _read_detector(folder: Path, trust_code: bool) -> Detector:
    description = read_versioned(folder / _DESCRIPTION)
    stored = folder / Path(description["arrays"]).name
    archive = stored.read_bytes() if stored.exists() else b""
    if _archive_name(archive) != stored.name:
        raise InputError(f"{stored} is missing or damaged. Copy the whole detector folder again.")
    arrays = dict(np.load(io.BytesIO(archive), allow_pickle=False))
    leaves = flatten_dict(description["members"], sep="/") | arrays
    trees = unflatten_dict(leaves, sep="/")
    scores = trees.pop(_SCORES, None)
    members = [_KINDS[tree.pop("kind")].from_tree(tree) for tree in trees.values()]
    if not trust_code:
        _refuse_code(folder, members)
    return Detector(
        preprocessing=Preprocessing.from_json(json.dumps(description["preprocessing"])),
        columns=description["columns"],
        members=members,
        weights=description["weights"],
        benign=description["benign"],
        temperature=description.get("temperature", 1.0),
        threshold=description.get("threshold"),
        benign_scores=scores and BenignScores(**scores),
    )


def _refuse_code(folder: Path, members: Sequence[Member]) -> None:
    for member in members:
        network = member.network if isinstance(member, Neighbours) else member
        if isinstance(network, TrainedNetwork) and (name := network.model) not in tuple(FAMILIES):
            raise InputError(
                f"{folder} holds a network of the model {name!r}, and using it imports that code. "
                "If you trust it, pass --trust-code, or trust_code=True in Python."
            )


def _archive_name(archive: bytes) -> str:
    return f"arrays-{hashlib.sha256(archive).hexdigest()[:16]}.npz"
