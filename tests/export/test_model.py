import json
from dataclasses import replace

import numpy as np
import onnx
import pytest

from jaxids.export.model import build_model
from jaxids.export.writing import feed_of
from jaxids.models import FAMILIES
from tests.export.support import assert_agrees, detector_of, flows, preprocessing_of


def awkward_flows():
    rows = flows(seed=1).astype({"port": object, "flag": object})
    for place, name in enumerate(["bytes", "offset", "tiny", "loss"]):
        odd = [np.nan, np.inf, -np.inf, 1.7e308, -1e200]
        rows.loc[10 * place : 10 * place + 4, name] = odd
    rows.loc[50:51, "loss"] = [40, -40]
    rows.loc[60:66, "proto"] = ["sctp", " tcp  ", "TCP", "N/A", "", " - ", "80"]
    rows.loc[70:78, "port"] = ["80.0", "8e1", "0x50", "-0.0", " 53", "8080", "http", "1e999", None]
    rows.loc[80:82, "flag"] = ["TRUE", "false", "maybe"]
    return rows


@pytest.mark.parametrize("window", [1, 3])
@pytest.mark.parametrize("model", FAMILIES)
def test_every_family_agrees(model, window):
    assert_agrees(detector_of(preprocessing_of(flows(), window=window), model), flows(seed=1))


def test_every_activation_agrees_and_masks_vanish():
    activations = {"conv_activation": "tanh", "dense1_activation": "sigmoid"}
    detector = detector_of(preprocessing_of(flows(), window=3), "cnn", kernel=2, **activations)
    assert_agrees(detector, flows(seed=1))
    nodes = [node.op_type for node in build_model(detector).graph.node]
    assert "Where" not in nodes[nodes.index("MatMul") :]


@pytest.mark.parametrize(
    "settings",
    [
        {"encoding": "minmax", "impute": "mean"},
        {"encoding": "zscore", "iqr_clip": 1.5, "categories": "codes"},
        {"encoding": "log", "max_categories": 2},
        {"encoding": "quantile"},
        {"encoding": "bins", "bins": 3},
    ],
    ids=lambda settings: settings["encoding"],
)
def test_every_encoder_agrees_on_awkward_cells(settings):
    assert_agrees(
        detector_of(preprocessing_of(flows(), **settings), "mlp", layers=3), awkward_flows()
    )


def test_columns_of_one_value_agree():
    preprocessing = preprocessing_of(
        flows().assign(bytes=1, offset=1, tiny=1, loss=1), encoding="quantile"
    )
    assert_agrees(detector_of(preprocessing, "mlp"), awkward_flows())


def test_a_mixed_ensemble_on_chosen_columns_with_temperature_and_threshold():
    detector = detector_of(preprocessing_of(flows()), "mlp", "lstm", columns=[0, 2, 3, 8, 9, 12])
    detector = replace(detector, temperature=0.6, benign=1)
    rows = flows(seed=1)
    unthresholded = detector.predict(rows)
    threshold = float(np.quantile(1 - unthresholded.iloc[:, 2], 0.7)) + 1e-5
    detector = replace(detector, threshold=threshold)
    assert (detector.predict(rows)["prediction"] != unthresholded["prediction"]).any()
    assert_agrees(detector, rows)


@pytest.mark.parametrize(
    "settings",
    [{"window_by": "host", "drop": "host"}, {"window_by": "loss"}],
    ids=["text", "number"],
)
def test_windows_stay_within_their_stream(settings):
    detector = detector_of(preprocessing_of(flows(), window=3, **settings), "mlp")
    session, rows = assert_agrees(detector, flows(seed=1)), flows(seed=1)
    for count in (0, 1):
        labels, probabilities = session.run(None, feed_of(detector.preprocessing, rows[:count]))
        assert (labels.shape, probabilities.shape) == ((count,), (count, 3))


def test_the_interface_whatever_the_columns_are_called():
    names = {
        "bytes": "label",
        "offset": "label_",
        "tiny": "probabilities",
        "loss": "_0",
        "host": "=1+1",
    }
    detector = detector_of(preprocessing_of(flows().rename(columns=names)), "mlp")
    session = assert_agrees(detector, flows(seed=1).rename(columns=names))
    onnx.checker.check_model(build_model(detector), full_check=True)

    inputs = {one.name: one for one in session.get_inputs()}
    assert list(inputs) == [
        "label__",
        "proto",
        "label_",
        "probabilities_",
        "port",
        "flag",
        "_0",
        "=1+1",
    ]
    assert all(one.shape == ["rows", 1] for one in inputs.values())
    assert (inputs["_0"].type, inputs["port"].type) == ("tensor(double)", "tensor(string)")
    assert [one.name for one in session.get_outputs()] == ["label", "probabilities"]
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == ["benign", "-1", "dos"]
    assert json.loads(metadata["columns"])["label__"] == "label"
