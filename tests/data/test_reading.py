import gzip
import re
import zipfile

import numpy as np
import pandas as pd
import pytest

from jaxids.data import readers
from jaxids.errors import InputError


def csv(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def zeek(frame):
    header = "#separator \\x09\n#unset_field\t-\n#fields\t" + "\t".join(frame.columns)
    types = "\n#types\t" + "\t".join(["string"] * frame.shape[1])
    return f"{header}{types}\n{csv(frame, sep=chr(9), header=False)}#close\t2024-01-01-00-00-00\n"


def arff(frame):
    attributes = "".join(f"@attribute '{name}' string\n" for name in frame.columns)
    return f"% flows\n@relation flows\n{attributes}@data\n{csv(frame, header=False)}"


def shouted(frame):
    return frame.assign(label=frame["label"].where(frame.index % 5 > 0, frame["label"].str.upper()))


SAVED_AS = {
    "tabs": lambda f: csv(f, sep="\t"),
    "bars": lambda f: csv(f, sep="|"),
    "decimal commas": lambda f: csv(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: csv(f, decimal=","),
    "thousands": lambda f: csv(f.assign(bytes_out=f["bytes_out"].map("{:,.0f}".format))),
    "hexadecimal": lambda f: csv(f.assign(bytes_out=f["bytes_out"].astype(int).map(hex))),
    "BOM": lambda f: csv(f).encode("utf-8-sig"),
    "UTF-16": lambda f: csv(f, sep="\t").encode("utf-16"),
    "UTF-16 without BOM": lambda f: csv(f).encode("utf-16-le"),
    "Windows-1252": lambda f: csv(f).encode("cp1252"),
    "CRLF": lambda f: csv(f).replace("\n", "\r\n"),
    "title": lambda f: "Flows, exported on Monday\n\n" + csv(f),
    "padded title": lambda f: "Flows,,,,,,\n,,,,,,\n" + csv(f),
    "blank rows": lambda f: csv(f).replace("\n", "\n\n,,,,,,\n  \n", 40),
    "padded cells": lambda f: csv(f).replace(",", " , "),
    "trailing separator": lambda f: csv(f).replace("\n", ",\n"),
    "pandas index": lambda f: f.to_csv(),
    "R row names": lambda f: f.to_csv(index_label=False),
    "joined files": lambda f: csv(f[:300]) + csv(f[300:]),
    "label case": lambda f: csv(shouted(f)),
    "gzip": lambda f: gzip.compress(csv(f).encode()),
    "Parquet": lambda f: f.to_parquet(),
    "JSON Lines": lambda f: f.to_json(orient="records", lines=True),
    "Zeek": zeek,
    "ARFF": arff,
}


@pytest.fixture
def save(tmp_path):
    def write(content, name="flows.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_like_the_clean_table(
    form, flows, save, prepared, assert_same
):
    flows = flows.assign(bytes_out=flows["bytes_out"] * 137).replace("scan", "détection")
    assert_same(prepared(save(SAVED_AS[form](flows))), prepared(flows))


def test_folders_zips_and_several_files_read_alike(flows, save, tmp_path, prepared, assert_same):
    halves = [save(csv(flows[:300]), "in/a.csv"), save(csv(flows[300:].iloc[:, ::-1]), "in/b.csv")]
    save("Flows from the lab", "in/README.txt")
    with zipfile.ZipFile(tmp_path / "flows.zip", "w") as archive:
        for half in halves:
            archive.write(half, half.name)
    for sources in (halves, [tmp_path / "in"], [tmp_path / "flows.zip"], [*halves, halves[0]]):
        assert_same(prepared(*sources), prepared(flows))


def test_arrays_read_like_a_frame(flows, prepared, assert_same):
    numbers = flows.select_dtypes("number").to_numpy()
    frame = pd.DataFrame(numbers).add_prefix("x").assign(label=flows["label"])
    assert_same(prepared((numbers, flows["label"].to_numpy())), prepared(frame))


@pytest.mark.parametrize("name", ["in/{}.csv", "in/{}/part.csv"])
def test_the_label_may_be_in_the_path(name, flows, save, tmp_path, prepared):
    (tmp_path / "in").mkdir()
    for label, rows in flows.groupby("label"):
        save(csv(rows.drop(columns="label")), name.format(label))
    assert prepared(tmp_path / "in").classes == prepared(flows).classes


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_late_surprises_do_not_depend_on_the_chunk_size(
    encoding, flows, save, monkeypatch, prepared, assert_same
):
    flows = pd.concat(
        [flows.assign(entropy=flows["entropy"] + n) for n in range(4)], ignore_index=True
    )
    flows["code"] = np.where(flows.index < 2300, "0", flows["service"] + "é")
    path = save(csv(flows).encode(encoding))
    monkeypatch.setattr(readers, "CHUNK_BYTES", 4096)
    assert_same(prepared(path), prepared(flows))


def test_numbers_are_parsed_before_categories_are_formed(flows, prepared):
    absent = np.where(flows["label"] == "benign", "0", "0.0")
    dataset = prepared(flows.assign(method=np.where(flows.index % 2, absent, "GET")))
    names = [name for name in dataset.encoder.names if name.startswith("method")]
    assert names == ["method=0", "method=GET", "method=(other)"]


def test_text_among_numbers_is_reported(flows, prepared):
    flows["duration"] = flows["duration"].astype(object).where(flows.index != 7, "timeout")
    dataset = prepared(flows)
    assert "duration" in dataset.encoder.names
    assert any("duration (1 cell, as 'timeout')" in note for note in dataset.notes)


def test_a_few_unlabelled_rows_are_left_out_and_reported(flows, prepared):
    flows.loc[[4, 9], "label"] = None
    dataset = prepared(flows)
    assert dataset.split_table().query("part == 'unused'")["row"].tolist() == [4, 9]
    assert any("2 rows with no label" in note for note in dataset.notes)


def test_many_unlabelled_rows_need_a_decision(flows, prepared, assert_same):
    blank = flows.replace("benign", None)
    with pytest.raises(InputError, match=r"data\.unlabelled"):
        prepared(blank)
    assert_same(prepared(blank, unlabelled="benign"), prepared(flows))
    assert "benign" not in prepared(blank, unlabelled="drop").classes


def test_an_ambiguous_comma_needs_a_decision(save, prepared):
    path = save("size;label\n" + "".join(f"1,{100 + n};{'ab'[n % 3 > 0]}\n" for n in range(60)))
    with pytest.raises(InputError, match=r"line 2.*'1,100'.*data\.decimal"):
        prepared(path)
    assert prepared(path, decimal=",").encoder.encodings[0].high < 2
    assert prepared(path, decimal=".", keep="size").encoder.encodings[0].low > 1000


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b,label\n", "has no rows"),
        ("a,b,label\n1,2,x\n3,4,y\n5,6\n7,8,x\n", "line 4: 2 cells"),
        ("a,b,c\n1,2,3\n4,5,6\n", "--label"),
        ("a,b,label\n1,2,x\n4,5,x\n", "only one class"),
        ("just some words\n", "found no columns"),
        ('{"a": 1}\n{"a": \n', "line 2: not a JSON object"),
        ('[\n  {\n    "a": 1\n  }\n]\n', "one whole record on each line"),
        (gzip.compress(b"a,b,label\n1,2,x\n" * 99)[:-12], "cannot be read"),
        (b"PAR1 and no more", "cannot be read"),
        (bytes(range(256)) * 9 + b"\x81", "flows.csv"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(content, message, save, prepared):
    with pytest.raises(InputError, match=re.escape(message)) as error:
        prepared(save(content))
    assert "flows.csv" in str(error.value)


def test_bad_sources_and_settings_are_named(flows, tmp_path, prepared):
    with pytest.raises(InputError, match=r"absent\.csv: no such file"):
        prepared(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="holds no CSV"):
        prepared(tmp_path)
    with pytest.raises(InputError, match="different columns"):
        prepared(flows, flows.add_prefix("other_").assign(label=flows["label"]))
    with pytest.raises(InputError, match="Did you mean 'duration'"):
        prepared(flows, drop="duraton")
    with pytest.raises(InputError, match="one label for each row"):
        prepared((np.zeros((5, 2)), np.zeros(4)))
    with pytest.raises(InputError, match="no column 'entropy'"):
        prepared(flows, test=[flows.drop(columns="entropy")])
