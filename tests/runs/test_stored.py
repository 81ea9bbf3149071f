"""Runs that earlier releases wrote. Never regenerate one to make these pass."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import jaxids
from jaxids.files import FORMAT_VERSION
from jaxids.runs.earlier import best_configurations


@pytest.fixture(params=range(1, FORMAT_VERSION + 1), ids="format-{}".format)
def stored_run(request, tmp_path):
    fixture = Path(__file__).parents[1] / "fixtures" / f"format-{request.param}"
    return shutil.copytree(fixture, tmp_path / "run")


def assert_predicts_as_recorded(run, recorded):
    answers = jaxids.load(run).predict("demo").iloc[recorded["row"]].reset_index(drop=True)
    shared = [name for name in recorded if name.startswith("probability")] + ["prediction"]
    pd.testing.assert_frame_equal(answers[shared], recorded[shared], atol=1e-4, check_dtype=False)


def test_a_stored_run_opens_predicts_and_resumes(stored_run, capsys):
    recorded = pd.read_parquet(stored_run / "test_predictions.parquet")
    opened = jaxids.resume(stored_run)
    trials, best = opened.trials, opened.summary["best"]
    assert_predicts_as_recorded(stored_run, recorded)
    assert best.items() <= best_configurations(stored_run)[0].items()

    # As if killed before its results: every stage must be taken from its checkpoint.
    manifest = stored_run / "run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"finished": False}))
    shutil.rmtree(stored_run / "detector")
    jaxids.resume(stored_run)
    progress = capsys.readouterr().err
    assert not any(word in progress for word in ("damaged", ": generation", ": epoch"))
    assert_predicts_as_recorded(stored_run, recorded)

    longer = jaxids.resume(stored_run, generations=3).trials.query("stage == 'tune'")
    earlier = trials.query("stage == 'tune'")
    assert longer.generation.tolist() == sorted([0, 1, 2] * 4)
    assert longer.fitness[: len(earlier)].tolist() == earlier.fitness.tolist()
