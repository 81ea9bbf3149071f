import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from jaxids.cli.fetch import fetch_dataset
from jaxids.cli.inspect import show_inspection
from jaxids.data.profiles import PROFILES
from jaxids.data.profiles.profile import Download
from jaxids.data.settings import DataSettings
from jaxids.errors import InputError


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The file that a loopback server offers as NSL-KDD."""
    file = tmp_path / "rows.csv"
    file.write_text("a,label\n1,x\n")
    monkeypatch.setenv("JAXIDS_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        url = f"http://127.0.0.1:{server.server_port}/{file.name}"
        download = Download(file.name, url, hashlib.sha256(file.read_bytes()).hexdigest())
        monkeypatch.setitem(
            PROFILES, "nsl-kdd", replace(PROFILES["nsl-kdd"], downloads=(download,))
        )
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield file
        server.shutdown()


def test_fetch_downloads_once_and_mends_a_damaged_copy(served, tmp_path, capsys):
    cached, content = tmp_path / "cache" / "nsl-kdd" / served.name, served.read_text()
    fetch_dataset("nsl-kdd")
    assert f"jaxids search {cached}" in capsys.readouterr().out
    cached.write_text("damaged")
    fetch_dataset("nsl-kdd")
    served.unlink()
    fetch_dataset("nsl-kdd")
    assert cached.read_text() == content


def test_fetch_keeps_nothing_from_a_failed_download(served, tmp_path):
    served.write_text("another file")
    with pytest.raises(InputError, match="wrong checksum"):
        fetch_dataset("nsl-kdd")
    served.unlink()
    with pytest.raises(InputError, match="404"):
        fetch_dataset("nsl-kdd")
    assert not list((tmp_path / "cache" / "nsl-kdd").iterdir())


def test_fetch_points_to_datasets_that_it_cannot_download(capsys):
    fetch_dataset("cicids2017")
    assert "unb.ca" in capsys.readouterr().out
    with pytest.raises(InputError, match="Did you mean 'nsl-kdd'"):
        fetch_dataset("nslkdd")


def test_inspect_shows_cells_and_keeps_users_text_inert(flows, capsys):
    flows.loc[:2, "duration"] = [float("nan"), float("nan"), float("inf")]
    show_inspection([flows.replace({"scan": "[bold]x", "flood": "\x1b[31mred"})], DataSettings())
    out = capsys.readouterr().out
    assert "600 rows, 6 features, 5 classes" in out
    assert "duration number 2 1 " in " ".join(out.split())
    assert "[bold]x" in out
    assert "\\x1b[31mred" in out


def test_inspect_says_that_the_demo_is_synthetic(capsys):
    show_inspection(["demo"], DataSettings())
    assert "synthetic" in capsys.readouterr().out
