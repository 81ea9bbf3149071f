"""Detectors with random weights, over rows that exercise every encoder."""

import jax
import numpy as np
import onnxruntime
import pandas as pd

from jaxids.data.dataset import prepare
from jaxids.data.settings import DataSettings
from jaxids.detector.detector import Detector
from jaxids.detector.network import TrainedNetwork
from jaxids.export.model import build_model
from jaxids.export.writing import feed_of
from jaxids.models import candidates, family_named

_SMALL = {"filters": 5, "dense1": 9, "dense2": 7, "units": 6, "channels": 4, "layers": 2}


def flows(rows=300, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "bytes": np.exp(random.normal(5, 3, rows)).round(),
            "proto": random.choice(["tcp", "udp", "ip v6", "<script>", "été", None], rows),
            # float32 would spoil the first of these, and a plain log(1 + x) the second.
            "offset": 1e9 + random.integers(1000, size=rows),
            "tiny": 1e-15 * random.normal(size=rows),
            "port": random.choice([0, 53, 80, 443, 2.5], rows),
            "flag": random.choice([True, False], rows),
            "loss": np.where(random.random(rows) < 0.2, np.nan, random.integers(-2, 3, rows)),
            "host": random.choice(["a", "b", "c", None], rows),
            "kind": random.choice(["benign", "dos", "-1"], rows),
        }
    )


def preprocessing_of(frame, **settings):
    defaults = {"label": "kind", "keep": "*", "categorical": "port*", "time": "none"}
    return prepare([frame], DataSettings(**defaults | settings)).preprocessing


def network_of(model, preprocessing, features, **configuration):
    family = family_named(model)
    small = {name: _SMALL.get(name, value) for name, value in family.untuned.items()}
    configuration = small | configuration
    layout = family.layout(preprocessing.window, features, 1, len(preprocessing.classes))
    values = candidates.take(candidates.stack(family, [configuration]), 0)
    shape, random = family.exact_shape(values, layout), np.random.default_rng(0)
    shapes = jax.eval_shape(
        lambda: family.initial_params(shape, layout, family.context(values, layout))
    )

    def draw(path, leaf):
        """Sized so that the answers neither saturate nor fade."""
        name = path[-1].key
        spread = 2 / np.sqrt(leaf.size / leaf.shape[-1]) if name.endswith("kernel") else 0.2
        return random.normal(name in ("running", "scale"), spread, leaf.shape).astype(np.float32)

    return TrainedNetwork(model, configuration, list(layout), jax.tree.map_with_path(draw, shapes))


def detector_of(preprocessing, *models, columns=None, **configuration):
    columns = columns or list(range(len(preprocessing.encoder.names)))
    members = [network_of(one, preprocessing, len(columns), **configuration) for one in models]
    weights = np.arange(1, len(models) + 1)
    return Detector(preprocessing, columns, members, (weights / weights.sum()).tolist(), benign=0)


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def assert_agrees(detector, rows):
    """Return the session, so that a test can go on with it."""
    session = session_of(build_model(detector))
    labels, probabilities = session.run(None, feed_of(detector.preprocessing, rows))
    expected = detector.predict(rows)
    assert expected.iloc[:, 1:].std().max() > 1e-3, "the detector must tell the rows apart"
    np.testing.assert_allclose(probabilities, expected.iloc[:, 1:], atol=1e-4)
    assert labels.tolist() == expected["prediction"].tolist()
    return session
