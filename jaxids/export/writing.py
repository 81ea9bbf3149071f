"""Export a detector, once onnxruntime has given the detector's own answers."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import onnxruntime
import pandas as pd

from jaxids.data.preprocessing import Preprocessing
from jaxids.data.sources import Source
from jaxids.data.wording import listed
from jaxids.detector.detector import Detector
from jaxids.detector.neighbours import Neighbours
from jaxids.detector.network import TrainedNetwork
from jaxids.errors import InputError
from jaxids.export.model import OUTPUTS, build_model, inputs_of
from jaxids.export.samples import generated_rows, real_rows
from jaxids.files import replacing

TOLERANCE = 1e-4


class Check(NamedTuple):
    """What an export was compared with its detector on, and how far apart they were."""

    real_rows: int
    generated_rows: int
    largest_difference: float


def export_onnx(detector: Detector, path: str | Path, data: Sequence[Source] = ()) -> Check:
    """Write `detector` to `path`, after checking it on generated rows and on some of `data`."""
    detector = _with_voters_only(detector)
    if others := {one.kind for one in detector.members if not isinstance(one, TrainedNetwork)}:
        raise InputError(
            f"ONNX export covers only networks, and this detector has: {listed(sorted(others))}. "
            "Pass --networks-only to export its networks alone, which answer differently."
        )
    real = [real_rows(detector.preprocessing, data)] if data else []
    generated = generated_rows(detector.preprocessing)
    model = build_model(detector).SerializeToString()
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    difference = np.max([_difference(detector, session, rows) for rows in (*real, generated)])
    if not difference <= TOLERANCE:  # nor is NaN
        raise InputError(
            f"{path} was not written: its answers differ from the detector's by {difference:.2g}, "
            f"and {TOLERANCE:g} is allowed. A model whose answer depends on the other rows of "
            "its batch cannot be exported. Use `jaxids predict`."
        )
    with replacing(Path(path)) as partial:
        partial.write_bytes(model)
    return Check(sum(map(len, real)), len(generated), float(difference))


def networks_alone(detector: Detector) -> Detector:
    """Leave a forest or an SVM out, and put a KNN's own network in its place.

    The temperature and the threshold were fitted to the whole vote, so they go too.
    """
    if all(isinstance(one, TrainedNetwork) for one in _with_voters_only(detector).members):
        return detector
    members = [one.network if isinstance(one, Neighbours) else one for one in detector.members]
    kept = [place for place, one in enumerate(members) if isinstance(one, TrainedNetwork)]
    weights = np.take(detector.weights, kept)
    weights = weights if weights.any() else np.ones(len(kept))
    return Detector(
        detector.preprocessing,
        detector.columns,
        [members[place] for place in kept],
        (weights / weights.sum()).tolist(),
        detector.benign,
    )


def feed_of(preprocessing: Preprocessing, rows: pd.DataFrame) -> dict[str, np.ndarray]:
    """The arrays that an exported model takes for `rows`."""
    return {
        name: (
            rows[[column]].to_numpy(np.float64)
            if is_number
            else rows[[column]].astype("str").fillna("").to_numpy(object)
        )
        for column, (name, is_number) in inputs_of(preprocessing).items()
    }


def _with_voters_only(detector: Detector) -> Detector:
    votes = zip(detector.members, detector.weights, strict=True)
    members, weights = zip(*(vote for vote in votes if vote[1] > 0), strict=True)
    return replace(detector, members=members, weights=weights)


def _difference(
    detector: Detector, session: onnxruntime.InferenceSession, rows: pd.DataFrame
) -> float:
    """The largest error of a probability, or 1 if a label does not follow from them."""
    labels, probabilities = session.run(list(OUTPUTS), feed_of(detector.preprocessing, rows))
    # The cells are parsed already, and ONNX takes the rows in the order given.
    as_given = detector.preprocessing.model_copy(update={"time": None, "decimal": None})
    with jax.default_matmul_precision("highest"):  # a GPU would multiply in TF32
        expected = detector.probabilities(as_given.apply([rows]))
    if (labels != np.array(detector.classes)[detector.decide(probabilities)]).any():
        return 1.0
    return np.abs(probabilities - expected).max()
