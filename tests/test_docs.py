"""Every `python` block of the docs runs, in the order of its page."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import jaxids
from jaxids.data.demo import demo_traffic
from tests.runs.support import small

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if BLOCK.search(page.read_text(encoding="utf-8"))
]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    """What the examples assume: a table, and a run that was made from it."""
    folder = tmp_path_factory.mktemp("docs")
    demo_traffic().to_csv(folder / "flows.csv", index=False)
    jaxids.search(folder / "flows.csv", out=folder / "runs" / "first", settings=small("auto"))
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, workplace, tmp_path):
    folder = shutil.copytree(workplace, tmp_path / "work")
    (folder / "example.py").write_text("\n".join(BLOCK.findall(page.read_text(encoding="utf-8"))))
    done = subprocess.run(
        [sys.executable, "example.py"], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_the_demo_finds_a_detector(tmp_path):
    command = [ROOT / "scripts" / "demo", "--out", tmp_path / "run", "--budget", "15s"]
    assert (
        "trees, test" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    )
