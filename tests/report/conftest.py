import pytest

import jaxids
from tests.report.support import copy_of
from tests.runs.support import small, traffic


@pytest.fixture(scope="session")
def searched(tmp_path_factory):
    """A real run, whose files and columns have names that need quoting."""
    folder = tmp_path_factory.mktemp("report")
    table = folder / "Tom's flows; $HOME.csv"
    rows = traffic().rename(columns={"size": "<b>size"}).replace("dos", "<script>")
    rows.to_csv(table, index=False)
    options = {"recipe": "fw-cnn", "settings": small("fw-cnn"), "max_fpr": 0.1, "quiet": True}
    return jaxids.search(table, out=folder / "run", **options).folder


@pytest.fixture
def run(searched, tmp_path):
    return copy_of(searched, tmp_path / "a run")
