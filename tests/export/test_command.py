import sys
from dataclasses import replace

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest

from jaxids.cli.export import export_detector
from jaxids.detector.neighbours import Neighbours
from jaxids.detector.storage import save_detector
from jaxids.errors import InputError
from jaxids.export.writing import export_onnx, feed_of, networks_alone
from jaxids.models import FAMILIES
from jaxids.models.layers import Network
from jaxids.runs.folder import Manifest, RunFolder
from tests.export.support import detector_of, flows, preprocessing_of


@pytest.fixture(scope="module")
def detector():
    return detector_of(preprocessing_of(flows()), "mlp")


@pytest.fixture
def run(tmp_path, detector):
    """As much of a run's folder as an export reads."""
    data = tmp_path / "flows.csv"
    flows().to_csv(data, index=False)
    manifest = Manifest(data=[str(data)], test=[], fingerprint="", recipe={}, asked_generations={})
    RunFolder(tmp_path).write_manifest(manifest)
    save_detector(detector, tmp_path / "detector")
    return tmp_path


def export(run, file="out.onnx", data=(), networks_only=False):
    export_detector(run, run / file, [str(one) for one in data], networks_only, trust_code=False)
    return run / file


def assert_holds(path, detector):
    feed = feed_of(detector.preprocessing, flows())
    (answers,) = onnxruntime.InferenceSession(path).run(["probabilities"], feed)
    np.testing.assert_allclose(answers, detector.predict(flows()).iloc[:, 1:], atol=1e-4)


def with_knn(detector, weights):
    (network,) = detector.members
    points, labels = np.eye(7, dtype=np.float32), np.arange(7, dtype=np.int32) % 3
    knn = Neighbours(network, np.ones(7, bool), points, labels, 1, 3)
    return replace(detector, members=[knn, network], weights=weights, temperature=2.0)


def test_a_run_is_checked_on_its_own_rows(run, detector, capsys):
    assert_holds(export(run), detector)
    assert "300 rows of data and 512 generated rows" in capsys.readouterr().out


def test_without_data_it_says_what_was_not_checked(run, capsys):
    moved = (run / "flows.csv").rename(run / "moved.csv")
    for folder in (run, run / "detector"):
        export(folder)
        out, err = capsys.readouterr()
        assert "On 512 generated rows" in out
        assert "pass --data" in err
    export(run / "detector", data=[moved])
    assert "300 rows of data" in capsys.readouterr().out


def test_other_members_are_refused_or_left_out(run, detector, capsys):
    save_detector(with_knn(detector, [0.25, 0.75]), run / "detector")
    with pytest.raises(InputError, match=r"has: knn.*--networks-only"):
        export(run)
    assert_holds(export(run, networks_only=True), detector)
    assert "scores do not apply" in capsys.readouterr().err


def test_a_member_without_weight_is_no_obstacle(tmp_path, detector):
    silent = with_knn(detector, [0.0, 1.0])
    export_onnx(networks_alone(silent), tmp_path / "out.onnx")
    assert_holds(tmp_path / "out.onnx", replace(detector, temperature=2.0))


def test_mistakes_lose_nothing(run):
    flows().drop(columns="loss").to_csv(run / "short.csv")
    before = {path: path.read_bytes() for path in run.glob("*.*")}
    for arguments, message in [
        ({"file": "flows.csv"}, "is not an .onnx file"),
        ({"file": "nowhere/out.onnx"}, "no such folder"),
        ({"data": [run / "short.csv"]}, "short.csv has no column 'loss'"),
    ]:
        with pytest.raises(InputError, match=message):
            export(run, **arguments)
    assert {path: path.read_bytes() for path in run.glob("*.*")} == before


def test_a_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"jaxids\[onnx\]"):
        export(run)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (lambda x: x - x.mean(axis=0), "was not written: its answers differ"),
        (jnp.sort, "model 'own' uses the JAX primitive 'sort'"),
    ],
)
def test_a_model_that_cannot_be_exported_leaves_the_old_file(
    layer, message, detector, tmp_path, monkeypatch
):
    class Own(Network):
        @nn.compact
        def __call__(self, inputs, context):
            hidden = layer(inputs[..., 0])
            return nn.Dense(self.classes)(hidden), hidden

    monkeypatch.setitem(FAMILIES, "own", replace(FAMILIES["mlp"], network=Own))
    (tmp_path / "out.onnx").write_text("old")
    with pytest.raises(InputError, match=message):
        export_onnx(detector_of(detector.preprocessing, "own"), tmp_path / "out.onnx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
