import shutil

import pytest

import jaxids
from tests.runs.support import small, traffic


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "traffic.csv"
    traffic().to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def unbroken(table, tmp_path_factory):
    """A finished run, which tests must not change."""
    out = tmp_path_factory.mktemp("unbroken")
    return jaxids.search(table, recipe="fw-cnn", out=out, settings=small("fw-cnn"))


@pytest.fixture
def finished(unbroken, tmp_path):
    """A copy of that run's folder."""
    return shutil.copytree(unbroken.folder, tmp_path / "finished")
