import pytest

import jaxids
from tests.detector.support import SMALL, flows


@pytest.fixture(scope="session")
def flows_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("flows") / "flows.csv"
    flows().to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def plain_run(flows_file, tmp_path_factory):
    """A calibrated detector with a threshold, which reads one row at a time."""
    out, settings = tmp_path_factory.mktemp("plain"), SMALL | {"calibrate": True}
    return jaxids.search(flows_file, recipe="fw-cnn", out=out, max_fpr=0.02, settings=settings)


@pytest.fixture(scope="session")
def windowed_run(flows_file, tmp_path_factory):
    """A detector that reads each host's last four rows, in the order of their times."""
    settings = SMALL | {"data.window": 4, "data.window_by": "host", "tune.enabled": False}
    out = tmp_path_factory.mktemp("windowed")
    return jaxids.search(flows_file, recipe="fw-cnn", out=out, settings=settings)
