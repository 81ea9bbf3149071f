"""`Detector.predict` and `evaluate`."""

import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from jaxids.data import readers, streaming
from jaxids.detector.storage import load_detector, save_detector
from jaxids.errors import InputError
from tests.detector.support import flows

FLOWS = flows()[:300]


def same(left, right):
    pd.testing.assert_frame_equal(left, right, check_exact=True)


def in_chunks(detector, *data, rows):
    return pd.concat(detector.predict_chunks(*data, chunk_rows=rows), ignore_index=True)


def all_at_once(detector, *data):
    """The answers on windows built as in training, with every row in memory."""
    return detector.answers(detector.probabilities(detector.preprocessing.apply(data)))


@pytest.mark.parametrize("run", ["plain_run", "windowed_run"])
def test_the_test_rows_give_the_recorded_metrics_and_answers(run, request):
    run = request.getfixturevalue(run)
    recorded = pd.read_parquet(run.folder / "test_predictions.parquet")
    rows = flows().iloc[recorded["row"]]
    assert run.detector.evaluate(rows) == run.summary["test"]
    answers = run.detector.predict(rows.drop(columns="label").iloc[:, ::-1].assign(extra="x"))
    same(answers, recorded[answers.columns])


def test_a_row_alone_is_answered_as_among_others(plain_run):
    detector = plain_run.detector
    together = detector.predict(flows())
    same(detector.predict(flows()[1999:2000]), together[1999:2000].reset_index(drop=True))
    same(in_chunks(detector, flows(), rows=777), together)


@pytest.mark.parametrize("rows", [1, 7, 1000])
@pytest.mark.parametrize("order", ["sorted", "shuffled", "one late row", "day first"])
def test_chunks_change_no_window_whatever_the_order(order, rows, windowed_run, monkeypatch):
    frame, detector = FLOWS[:40].copy(), windowed_run.detector
    frame.loc[[0, 9], "seen"] = frame.loc[[5, 21], "host"] = None
    frame = {
        "sorted": frame,
        "shuffled": frame.sample(frac=1, random_state=0),
        "day first": frame[::-1].assign(seen=pd.to_datetime(frame.seen).dt.strftime("%d/%m/%Y %T")),
        "one late row": pd.concat([frame.drop(index=2), frame[2:3]]),
    }[order]
    if order == "sorted":
        monkeypatch.delattr(streaming, "_on_disk")
    same(in_chunks(detector, frame, rows=rows), all_at_once(detector, frame))


def test_disorder_between_a_files_blocks_is_seen(windowed_run, tmp_path, monkeypatch):
    monkeypatch.setattr(readers, "CHUNK_ROWS", 150)
    swapped, detector = pd.concat([FLOWS[150:], FLOWS[:150]]), windowed_run.detector
    swapped.to_parquet(tmp_path / "swapped.parquet")
    answers = detector.predict(tmp_path / "swapped.parquet")
    same(answers, detector.predict(FLOWS).iloc[swapped.index].reset_index(drop=True))
    as_they_come = detector.in_arrival_order().predict(swapped.drop(columns="seen"))
    same(as_they_come[100:150], answers[100:150])
    assert not as_they_come[150:].equals(answers[150:])


def test_no_history_passes_from_one_table_to_the_next(windowed_run):
    detector, tables = windowed_run.detector, (FLOWS[:50], FLOWS[50:100])
    apart = pd.concat(map(detector.predict, tables), ignore_index=True)
    same(detector.predict(*tables), apart)
    assert not apart.equals(detector.predict(FLOWS[:100]))


def test_odd_cells_are_handled_as_in_training_and_stray_text_is_noted(plain_run):
    detector, notes = plain_run.detector, []
    size = next(one for one in detector.preprocessing.encoder.encodings if one.feature == "size")
    odd = FLOWS[:4].assign(size=["", "inf", "12 kB", "-inf"], proto=["sctp", "TCP"] * 2)
    meant = odd.assign(size=[size.fill, size.high, size.fill, size.low], proto="other")
    same(next(detector.predict_chunks(odd, notes=notes)), detector.predict(meant))
    assert len(notes) == 2
    assert "Training spelt it 'tcp'" in notes[1]
    assert "'size': text such as '12 kB'" in notes[0]


def test_a_json_key_that_later_records_lack_is_missing(plain_run, tmp_path, monkeypatch):
    monkeypatch.setattr(readers, "CHUNK_ROWS", 1000)
    frame, path = flows()[:1100], tmp_path / "flows.jsonl"
    pieces = (frame[:1000], frame[1000:].drop(columns=["proto", "host"]))
    path.write_text("".join(piece.to_json(orient="records", lines=True) for piece in pieces))
    detector = plain_run.detector
    same(detector.predict(path, carry=["host"]), detector.predict(pd.concat(pieces), carry="host"))


@pytest.mark.parametrize("rows", [0, 5])
def test_a_missing_column_is_named(rows, plain_run):
    with pytest.raises(InputError, match="no column 'rate'"):
        plain_run.detector.predict(FLOWS[:rows].drop(columns="rate"))
    with pytest.raises(InputError, match="no column 'port'"):
        plain_run.detector.predict(FLOWS[:rows], carry=["port"])


def test_a_new_class_is_an_error_under_its_own_name(plain_run):
    scores = plain_run.detector.evaluate(FLOWS[:10].assign(label="worm"))
    assert (scores["accuracy"], scores["per_class"]["worm"]["support"]) == (0, 10)


def test_a_model_that_is_not_even_a_name_is_refused_too(plain_run, tmp_path):
    save_detector(plain_run.detector, tmp_path)
    description = json.loads((tmp_path / "detector.json").read_text())
    description["members"]["0"]["model"] = {"planted:Net": 1}
    (tmp_path / "detector.json").write_text(json.dumps(description))
    with pytest.raises(InputError, match="--trust-code"):
        load_detector(tmp_path)
    del description["weights"], description["members"]["0"]["kind"]
    (tmp_path / "detector.json").write_text(json.dumps(description))
    with pytest.raises(InputError, match="is damaged"):
        load_detector(tmp_path)


def test_a_users_model_is_imported_only_on_trust(plain_run, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    detector = plain_run.detector
    foreign = replace(detector.members[0], model="planted:Net")
    save_detector(replace(detector, members=[foreign]), tmp_path / "detector")
    with pytest.raises(InputError, match=r"'planted:Net'.*--trust-code.*trust_code=True"):
        load_detector(tmp_path)
    assert "planted" not in sys.modules
    assert load_detector(tmp_path, trust_code=True).members[0].model == "planted:Net"


def test_a_detector_is_json_and_plain_arrays(plain_run, tmp_path):
    archive, description = sorted(
        shutil.copytree(plain_run.folder / "detector", tmp_path / "d").iterdir()
    )
    assert json.loads(description.read_text())["arrays"] == archive.name
    with np.load(archive, allow_pickle=False) as arrays:
        assert {arrays[name].dtype.kind for name in arrays} <= set("fi")
