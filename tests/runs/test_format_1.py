"""Runs and a study that commit 660403a stored in format 1 must open, resume and predict.

The expected values are that commit's own results. Never regenerate them to make a test pass.
"""

import importlib.metadata
import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

import jaxids
from jaxids.study import run_study
from tests.runs.support import jaxids_command

CASES_DIRECTORY = Path(__file__).resolve().parents[1] / "fixtures" / "format-1-cases"
SHARED_DIRECTORY = Path(__file__).resolve().parents[3] / "shared" / "format-1"
# Padding changes the order of float32 sums, and training amplifies the difference.
TOLERANCE = 1e-3
STAGES = ("select", "tune", "final", "ensemble")
INTERRUPTED_CASES = (
    "select-knn",
    "select-network",
    "tune-dbo",
    "tune-pso",
    "tune-woa-gwo",
    "tune-successive-halving",
    "final-inside-epoch",
    "final-between-epochs-anneal",
    "final-between-epochs-lstm",
    "ensemble",
)
FINISHED_CASES = ("finished-forest-svm", "finished-knn")

requires_shared_runs = pytest.mark.skipif(
    not SHARED_DIRECTORY.is_dir(), reason="the stored runs (../shared/format-1) are absent"
)


def copy_case(name, tmp_path):
    return shutil.copytree(CASES_DIRECTORY / name / "run", tmp_path / "run")


def copy_shared_run(name, tmp_path):
    return shutil.copytree(SHARED_DIRECTORY / name, tmp_path / "run")


def read_expected_summary(name):
    return json.loads((CASES_DIRECTORY / name / "expected" / "summary.json").read_text())


def read_trial_rows(run_directory):
    """Return the rows of `trials.csv` without their empty values, or [] if it is absent."""
    if not (path := run_directory / "trials.csv").exists():
        return []
    return [row.dropna().to_dict() for _, row in pd.read_csv(path).iterrows()]


def mark_unfinished(run_directory):
    """Put a finished run in the state of one that was killed after its last checkpoint."""
    manifest = run_directory / "run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"finished": False}))
    shutil.rmtree(run_directory / "detector")
    (run_directory / "result.json").unlink()


def parse_progress(output):
    """Return the stage and the generation or epoch number of each progress line in `output`."""
    matches = re.findall(r"^(\w+): (?:generation|epoch) (\d+)/", output, re.MULTILINE)
    return [(stage, int(number)) for stage, number in matches]


def assert_no_work_repeated(output, interrupted_stage=None, completed_count=0):
    """Assert that progress starts after `completed_count` generations or epochs of the stage.

    Without an `interrupted_stage`, there must be no progress line at all.
    """
    assert "damaged" not in output
    progress = parse_progress(output)
    if interrupted_stage is None:
        assert progress == []
        return
    assert progress, output
    assert progress[0][0] == interrupted_stage, output
    last_completed = (STAGES.index(interrupted_stage), completed_count)
    assert all((STAGES.index(stage), number) > last_completed for stage, number in progress), output


def assert_frames_close(actual, expected):
    """Compare the columns of `expected`. `actual` may have additional columns."""
    pd.testing.assert_frame_equal(
        actual[expected.columns], expected, rtol=TOLERANCE, atol=TOLERANCE, check_dtype=False
    )


def assert_predictions_match(run_directory, data, expected_file):
    expected = pd.read_csv(expected_file)
    assert_frames_close(jaxids.load(run_directory).predict(data).head(len(expected)), expected)


def assert_results_match(result, run_directory, name):
    expected_directory = CASES_DIRECTORY / name / "expected"
    if (expected_trials := expected_directory / "trials.csv").exists():
        assert_frames_close(pd.read_csv(run_directory / "trials.csv"), pd.read_csv(expected_trials))

    actual, expected = result.summary["stages"]["final"], read_expected_summary(name)["final"]
    assert_frames_close(*(pd.DataFrame(final["configurations"]) for final in (actual, expected)))
    for actual_curve, expected_curve in zip(actual["curves"], expected["curves"], strict=True):
        assert_frames_close(pd.DataFrame(actual_curve), pd.DataFrame(expected_curve))
    assert actual["kept"] == expected["kept"]
    assert actual["best_epochs"] == expected["best_epochs"]
    assert_predictions_match(run_directory, "demo", expected_directory / "predictions.csv")


def test_every_stored_case_is_tested():
    stored_names = {path.name for path in CASES_DIRECTORY.iterdir() if path.is_dir()}
    assert stored_names == {*INTERRUPTED_CASES, *FINISHED_CASES, "study"}


@pytest.mark.parametrize("name", INTERRUPTED_CASES)
def test_interrupted_run_resumes_to_expected_results(name, tmp_path, capsys):
    run_directory, expected = copy_case(name, tmp_path), read_expected_summary(name)
    stored_rows = read_trial_rows(run_directory)

    result = jaxids.resume(run_directory)

    output = capsys.readouterr().err
    assert_no_work_repeated(output, expected["interrupted_stage"], expected["completed_count"])
    assert read_trial_rows(run_directory)[: len(stored_rows)] == stored_rows
    assert_results_match(result, run_directory, name)


@pytest.mark.parametrize("name", FINISHED_CASES)
def test_finished_run_opens_and_predicts(name, tmp_path, capsys):
    run_directory = copy_case(name, tmp_path)
    result = jaxids.resume(run_directory)
    assert_no_work_repeated(capsys.readouterr().err)
    assert_results_match(result, run_directory, name)
    assert (run_directory / "report.html").exists()


@pytest.mark.parametrize("name", FINISHED_CASES)
def test_detector_is_rebuilt_from_checkpoints(name, tmp_path, capsys):
    run_directory = copy_case(name, tmp_path)
    mark_unfinished(run_directory)
    result = jaxids.resume(run_directory)
    assert_no_work_repeated(capsys.readouterr().err)
    assert_results_match(result, run_directory, name)


def test_cli_resumes_and_predicts(tmp_path):
    run_directory, output_file = copy_case("ensemble", tmp_path), tmp_path / "predictions.csv"
    process = jaxids_command("resume", run_directory)
    assert process.returncode == 0, process.stderr
    assert_no_work_repeated(process.stderr, "ensemble", completed_count=1)

    process = jaxids_command("predict", run_directory, "demo", "--out", output_file)
    assert process.returncode == 0, process.stderr
    expected = pd.read_csv(CASES_DIRECTORY / "ensemble" / "expected" / "predictions.csv")
    assert_frames_close(pd.read_csv(output_file, nrows=len(expected)), expected)


def test_interrupted_study_writes_report(tmp_path):
    study_directory = copy_case("study", tmp_path)
    process = jaxids_command("report", study_directory)
    assert process.returncode == 0, process.stderr
    assert (study_directory / "report.html").exists()


def test_interrupted_study_resumes_to_expected_scores(tmp_path, capsys, monkeypatch):
    # A task's key includes the version of jaxids, so another version would rerun every task.
    get_version = importlib.metadata.version
    monkeypatch.setattr(
        importlib.metadata,
        "version",
        lambda package: "0.1.0" if package == "jaxids" else get_version(package),
    )
    monkeypatch.delenv("JAXIDS_STUDY_DATA", raising=False)
    case_directory, study_directory = CASES_DIRECTORY / "study", copy_case("study", tmp_path)

    run_study(case_directory / "study.toml", out=study_directory)

    assert_no_work_repeated(capsys.readouterr().err, "tune", completed_count=1)
    actual = pd.read_csv(study_directory / "tables" / "scores.csv")
    assert_frames_close(actual, pd.read_csv(case_directory / "expected" / "scores.csv"))


@requires_shared_runs
@pytest.mark.parametrize("name", ["auto-finished", "fw-cnn-finished"])
@pytest.mark.parametrize("rebuild_detector", [False, True], ids=["stored", "rebuilt"])
def test_shared_finished_run_predicts(name, rebuild_detector, tmp_path, capsys):
    run_directory = copy_shared_run(name, tmp_path)
    stored_rows = read_trial_rows(run_directory)
    if rebuild_detector:
        mark_unfinished(run_directory)

    jaxids.resume(run_directory, data=SHARED_DIRECTORY / "flows.csv")

    assert_no_work_repeated(capsys.readouterr().err)
    assert read_trial_rows(run_directory) == stored_rows
    for file_name in ("flows.csv", "new_flows.csv"):
        expected_file = SHARED_DIRECTORY / "expected" / f"{name}.{file_name}"
        assert_predictions_match(run_directory, SHARED_DIRECTORY / file_name, expected_file)


@requires_shared_runs
def test_shared_interrupted_run_resumes_to_expected_results(tmp_path, capsys):
    run_directory = copy_shared_run("auto-interrupted", tmp_path)
    stored_rows = read_trial_rows(run_directory)

    jaxids.resume(run_directory, data=SHARED_DIRECTORY / "flows.csv")

    assert_no_work_repeated(capsys.readouterr().err, "tune", completed_count=2)
    assert read_trial_rows(run_directory)[: len(stored_rows)] == stored_rows
    expected_directory = SHARED_DIRECTORY / "expected"
    assert_frames_close(
        pd.read_csv(run_directory / "trials.csv"),
        pd.read_csv(expected_directory / "auto-interrupted.resumed.trials.csv"),
    )
    assert_predictions_match(
        run_directory,
        SHARED_DIRECTORY / "new_flows.csv",
        expected_directory / "auto-interrupted.resumed.new_flows.csv",
    )
