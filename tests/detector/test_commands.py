"""`jaxids predict` and `jaxids evaluate`."""

import csv
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from jaxids.cli.predict import write_predictions
from jaxids.cli.results import show_result
from jaxids.data.sources import Pipe
from jaxids.detector.writing import write_csv
from jaxids.errors import InputError
from jaxids.spreadsheets import as_cell
from tests.detector.support import CLASSES, command, flows

FLOWS = flows()[:1100]
READERS = {
    "csv": pd.read_csv,
    "jsonl": lambda path: pd.DataFrame(map(json.loads, path.read_text().splitlines())),
    "parquet": pd.read_parquet,
}


def saved(frame, path):
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    elif path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        frame.to_csv(path, index=False)
    return path


def test_a_new_process_repeats_the_answers_lightly_and_ends_quietly(plain_run, tmp_path):
    """Its reader leaves after the test rows, with far more than a pipe's buffer still to come."""
    recorded = pd.read_parquet(plain_run.folder / "test_predictions.parquet")
    rows = saved(pd.concat([flows().iloc[recorded["row"]], *[flows()] * 5]), tmp_path / "rows.csv")
    alone = shutil.copytree(plain_run.folder / "detector", tmp_path / "alone")
    arguments = ["-Ximporttime", "-m", "jaxids", "predict", alone, "-", "--format=jsonl"]
    with (
        rows.open() as stdin,
        (tmp_path / "stderr").open("w") as stderr,
        subprocess.Popen(
            [sys.executable, *arguments, "--chunk-rows=1000"],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=stderr,
        ) as process,
    ):
        answers = pd.DataFrame(json.loads(process.stdout.readline()) for _ in recorded.index)
    expected = recorded[answers.columns]
    pd.testing.assert_frame_equal(answers.astype(expected.dtypes), expected, check_exact=True)
    lines = (tmp_path / "stderr").read_text().splitlines()
    assert all(line.startswith("import time:") for line in lines)
    imported = {line.split("|")[-1].strip() for line in lines}
    assert imported & {"jax", "optax", "orbax", "sklearn", "matplotlib"} == {"jax"}


@pytest.mark.parametrize("suffix", READERS)
def test_every_format_holds_the_same_bits(suffix, plain_run, flows_file, tmp_path):
    out = tmp_path / f"answers.{suffix}"
    command("predict", plain_run.folder, flows_file, "--out", out, "--chunk-rows", 999)
    expected = plain_run.detector.predict(flows_file)
    if suffix == "csv":
        expected["prediction"] = expected["prediction"].replace("=1+1", "'=1+1")
    written = READERS[suffix](out).astype(expected.dtypes)
    pd.testing.assert_frame_equal(written, expected, check_exact=True)
    assert set(written["prediction"]) > {"-1", "[bold]<script>"}


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize("run", ["plain_run", "windowed_run"])
def test_standard_input_is_answered_as_a_file(run, suffix, tmp_path, request):
    frame = FLOWS.sample(frac=1, random_state=0).assign(remark='two\nlines, "quoted"')
    path = saved(frame, tmp_path / f"rows.{suffix}")
    arguments = ("predict", request.getfixturevalue(run).folder, "--carry", "remark")
    piped = command(*arguments, "-", "--chunk-rows", 275, stdin=path.read_bytes() + b"\n\n")
    assert piped.stdout == command(*arguments, path).stdout
    assert pd.read_csv(io.StringIO(piped.stdout))["remark"].tolist() == frame["remark"].tolist()


def test_a_pipe_is_answered_before_it_ends(windowed_run, monkeypatch):
    stream = io.BytesIO(flows().to_csv(index=False).encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(stream))
    chunks = windowed_run.detector.in_arrival_order().predict_chunks(Pipe(), chunk_rows=1200)
    assert len(next(chunks)) == 1200
    assert len(stream.read().splitlines()) == 1200


def test_carried_columns_keep_their_text(plain_run, tmp_path):
    texts = ["007", "1.50", " padded ", "NA", "0x1F", "TRUE", "-", "-1", "é, 1e3", "=cmd()", ""]
    path = saved(FLOWS[: len(texts)].assign(**{"=Port": texts, "size": "1.0"}), tmp_path / "in.csv")
    arguments = ("predict", plain_run.folder, path, "--carry", "=port", "--carry", "size")
    header, *rows = csv.reader(io.StringIO(command(*arguments).stdout))
    assert header[:3] == ["'=port", "size", "prediction"]
    assert [row[:2] for row in rows] == [[t, "1.0"] for t in [*texts[:-2], "'=cmd()", ""]]
    records = map(json.loads, command(*arguments, "--format=jsonl").stdout.splitlines())
    assert [record["=port"] for record in records] == [*texts[:-1], None]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_a_carried_whole_number_stays_whole_beside_a_missing_one(suffix, plain_run, tmp_path):
    path = saved(
        FLOWS[:2].assign(id=pd.array([2**60 + 1, None], object)), tmp_path / f"in.{suffix}"
    )
    carried = plain_run.detector.predict(path, carry=["id"])["id"]
    assert carried.fillna("").tolist() == [str(2**60 + 1), ""]


@pytest.mark.parametrize("run", ["plain_run", "windowed_run"])
def test_a_header_alone_gives_an_empty_output(run, tmp_path, request):
    run, header = request.getfixturevalue(run), ",".join(FLOWS.columns)
    names = list(run.detector.predict(FLOWS[:1], carry=["host"]))
    for ending in ("", "\n", "\r\n\r\n"):
        (tmp_path / "in.csv").write_text(header + ending)
        for source, stdin in ((tmp_path / "in.csv", None), ("-", header + ending)):
            done = command("predict", run.folder, source, "--carry=host", stdin=stdin)
            assert done.stdout == ",".join(names) + "\n"
    empty, out = saved(FLOWS[:0], tmp_path / "in.parquet"), tmp_path / "out.parquet"
    command("predict", run.folder, empty, "--carry=host", "--out", out)
    assert pd.read_parquet(out).to_dict("list") == {name: [] for name in names}
    with pytest.raises(InputError, match="has no rows"):
        command("evaluate", run.folder, empty)


def test_a_failure_leaves_the_earlier_output_whole(plain_run, flows_file, tmp_path):
    out, broken = tmp_path / "out.csv", saved(FLOWS.drop(columns="rate"), tmp_path / "broken.csv")
    out.write_text("earlier")
    with pytest.raises(InputError, match=r"broken\.csv has no column 'rate'"):
        command("predict", plain_run.folder, flows_file, broken, "--out", out)
    assert out.read_text() == "earlier"
    assert sorted(tmp_path.iterdir()) == [broken, out]


def test_the_output_replaces_no_input_and_nothing_of_the_run(plain_run, tmp_path):
    rows = saved(FLOWS, tmp_path / "rows.csv")
    (tmp_path / "link.csv").symlink_to(rows)
    trials = plain_run.folder / "trials.csv"
    for data, out in (
        (rows, rows),
        (tmp_path, rows),
        (rows, tmp_path / "link.csv"),
        (rows, trials),
    ):
        before = out.read_bytes()
        with pytest.raises(InputError, match="Choose another --out"):
            command("predict", plain_run.folder, data, "--out", out)
        assert out.read_bytes() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out=answers.xlsx"], "cannot tell the format"),
        (["--out=no/such/answers.csv"], "folder that exists"),
        (["--format=parqet"], "Did you mean 'parquet'"),
        (["--carry=prediction"], "Cannot carry"),
        (["--max-fpr=1"], "between 0 and 1"),
        (["--max-fpr=0.0001"], "at least 10,000 benign validation rows"),
    ],
)
def test_a_mistaken_option_is_named(options, message, plain_run, flows_file):
    with pytest.raises(InputError, match=message):
        command("predict", plain_run.folder, flows_file, *options)


def test_evaluate_prints_names_as_they_are_and_moves_the_threshold(plain_run, flows_file):
    arguments = ("evaluate", plain_run.folder, flows_file)
    first_words = {line.split()[0] for line in command(*arguments).stdout.splitlines() if line}
    assert first_words > {*CLASSES, "accuracy"}
    stored, loose = (
        json.loads(command(*arguments, "--json", *more).stdout) for more in ([], ["--max-fpr=0.3"])
    )
    assert stored == plain_run.detector.evaluate(flows_file)
    assert stored["false_positive_rate"] < 0.05 < 0.2 < loose["false_positive_rate"] < 0.4
    assert loose["detection_rate"] > stored["detection_rate"]


def test_the_results_of_a_large_ensemble_stay_short(plain_run, tmp_path, capsys):
    summary = plain_run.summary
    summary["members"] = [summary["members"][0] | {"weight": n / 136} for n in range(1, 17)]
    (tmp_path / "result.json").write_text(json.dumps(summary))
    show_result(type(plain_run)(tmp_path))
    printed = capsys.readouterr().out
    assert printed.count("mlp, weight") == 5
    assert "11 more, weight 0.49" in printed
    assert "At --max-fpr 0.02" in printed


def test_a_carriage_return_in_a_cell_starts_no_row():
    file = io.BytesIO()
    write_csv(iter([pd.DataFrame({"host": ["x\r=1+1"]})]), file)
    assert file.getvalue() == b'host\n"x\r=1+1"\n'


def test_a_terminal_is_sent_no_control_code():
    class Terminal(io.BytesIO):
        def isatty(self):
            return True

    write_csv(
        iter([pd.DataFrame({"\x1b[2J": ["\x07"], "p": np.float32(0.1)})]), screen := Terminal()
    )
    assert screen.getvalue() == b"\\x1b[2J,p\n\\x07,0.1\n"


def test_only_what_could_be_a_formula_is_marked_as_text():
    formulas = ["=1+1", "+A1", "-1+2", "@SUM(A1)", " =1", "\t=1", "-inf"]
    assert list(map(as_cell, formulas)) == [f"'{text}" for text in formulas]
    plain = ["-1", "+2.5", "-1e-3", "-", "a=b", "", "<script>"]
    assert list(map(as_cell, plain)) == plain


@pytest.mark.parametrize("is_detector_only", [False, True])
@pytest.mark.parametrize("name", ["data", "run.json", "report.html", "checkpoint"])
def test_out_never_replaces_the_run_or_its_data(
    name, is_detector_only, plain_run, flows_file, tmp_path
):
    run_directory, input_path = plain_run.folder, tmp_path / "input.csv"
    input_path.write_bytes(flows_file.read_bytes())
    others = {"data": flows_file, "checkpoint": next(run_directory.rglob("archive.npz"))}
    output_path = others.get(name, run_directory / name)
    expected = output_path.read_bytes()
    run = run_directory / "detector" if is_detector_only else run_directory
    with pytest.raises(InputError, match="part of the run or its data"):
        write_predictions(run, [str(input_path)], output_path, "csv", (), None, None, False)
    assert output_path.read_bytes() == expected
