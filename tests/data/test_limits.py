import gzip
import resource
import sys
import time
import zipfile
from functools import partial

import numpy as np
import pandas as pd
import psutil
import pytest

import jaxids
from jaxids import limits
from jaxids.data.dataset import prepare
from jaxids.data.settings import DataSettings
from jaxids.recipes.loading import load_recipe
from tests.runs.children import in_child, limit

_BLOCK = 2**24


def wide(path):
    path.write_text("label" + ",c" * 200_000 + "\n" + ("a" + ",1" * 200_000 + "\n") * 50)


def wide_parquet(path):
    pd.DataFrame(np.zeros((1, limits.COLUMNS + 1), np.int8)).add_prefix("c").to_parquet(path)


def endless_rows(path):
    """1 GB, as gzip members that follow one another."""
    rows = gzip.compress(b"1,a\n2,b\n" * (_BLOCK // 8))
    path.write_bytes(gzip.compress(b"x,label\n") + rows * 64)


def endless_line(path):
    path.write_bytes(gzip.compress(b"x,label\n") + gzip.compress(b"1" * _BLOCK) * 512)


def many_labels(path):
    path.write_text("x,label\n" + "".join(f"{n % 7},flow {n}\n" for n in range(300_000)))


def many_categories(path):
    """Six columns of 9,000 values, each seen often enough to earn a slot."""
    rows = np.arange(72_000)
    cells = {f"c{k}": np.char.add("v", (rows // 8 * k % 9_001).astype(str)) for k in range(1, 7)}
    pd.DataFrame({**cells, "x": rows % 8, "label": rows // 3 % 2}).to_csv(path, index=False)


def read_with_little_memory(path):
    limit(resource.RLIMIT_DATA, psutil.Process().memory_info().data + 3 * 2**29)
    started = time.process_time()
    try:
        prepare([path], DataSettings(max_categories=limits.CATEGORIES, keep=("*",)))
    except jaxids.InputError as error:
        print(error, flush=True)
    sys.exit(time.process_time() - started > 10)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.parametrize(
    ("write", "message"),
    [
        (wide, "has 200,001 columns, and the limit is 10,000"),
        (wide_parquet, "has 10,001 columns"),
        (endless_rows, "over 200 times its size"),
        (endless_line, "has a line of over 1,048,576 bytes"),
        (many_labels, "over 10,000 values, too many for classes"),
        (many_categories, "the limit is 50,000. Lower data.max_categories"),
    ],
)
def test_a_table_past_a_limit_is_refused_quickly_under_a_memory_cap(write, message, tmp_path):
    write(tmp_path / "table")
    ended = in_child(partial(read_with_little_memory, tmp_path / "table"))
    assert (ended.status, message in ended.output) == (0, True), ended.output


def test_the_members_of_an_archive_share_one_allowance(tmp_path, prepared, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 10**7)
    with zipfile.ZipFile(tmp_path / "all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(3):
            archive.writestr(f"{number}.csv", b"x,label\n" + b"1,a\n2,b\n" * 500_000)
    with pytest.raises(jaxids.InputError, match=r"all\.zip unpacks to more than 10 MB"):
        prepared(tmp_path / "all.zip")


@pytest.mark.parametrize(
    "key", ["tune.population", "data.max_categories", "data.bins", "data.window", "data.folds"]
)
def test_a_setting_past_its_limit_is_refused(key):
    with pytest.raises(jaxids.InputError, match=f"{key} = 1000000.*less than"):
        load_recipe("fw-cnn", {key: 10**6})


def test_arrays_too_large_for_the_machine_are_refused_with_a_mend(flows, prepared, monkeypatch):
    small = psutil.virtual_memory()._replace(total=10_000)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: small)
    with pytest.raises(jaxids.InputError, match=r"this machine has.*rows_per_class"):
        prepared(flows)
