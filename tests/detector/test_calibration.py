"""The temperature, the alarm threshold, and what a run records of its detector."""

import json
import shutil
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import jaxids
from jaxids.cli.results import show_result
from jaxids.data.dataset import prepare
from jaxids.data.settings import DataSettings
from jaxids.detector.alarms import BenignScores, alarm_scores, check_rate, thresholded
from jaxids.detector.temperature import fit_temperature, tempered
from jaxids.stages import pipeline
from jaxids.stages.calibration import check_max_fpr
from tests.detector.support import flows
from tests.runs.support import stored


@pytest.mark.parametrize("temperature", [0.5, 3.0])
def test_the_fitted_temperature_undoes_a_known_one(temperature):
    random = np.random.default_rng(0)
    logits = random.normal(size=(20_000, 3)) * 1.5
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    skewed = softmax(logits * temperature, axis=1).astype(np.float32)
    assert fit_temperature(labels, skewed) == pytest.approx(temperature, rel=0.05)
    np.testing.assert_allclose(tempered(skewed, temperature), softmax(logits, axis=1), atol=1e-6)


def test_few_mistakes_move_the_temperature_little():
    answers, labels = np.tile(np.float32([0.9, 0.1, 0]), (5000, 1)), np.zeros(5000, int)
    assert fit_temperature(labels, answers) == 1
    labels[0] = 1
    assert 0.85 < fit_temperature(labels, answers) < 1


@pytest.mark.parametrize("rate", [1e-5, 0.001, 0.0123, 0.5, 0.999])
def test_the_threshold_keeps_to_its_rate_from_a_bounded_record(rate):
    scores = np.random.default_rng(0).beta(0.2, 3, 100_000)
    record = BenignScores.of(scores)
    assert len(record.scores) <= 2048
    alarms = np.count_nonzero(scores > record.threshold(rate))
    assert 0.98 * rate * len(scores) - 1 <= alarms <= rate * len(scores)


def test_tied_rows_stay_under_the_threshold_even_when_rounded_otherwise():
    scores = np.repeat([0.1, 0.6, 0.9], [700, 295, 5])
    threshold = BenignScores.of(scores).threshold(0.01)
    assert np.count_nonzero(scores * (1 + 1e-5) > threshold) == 5


def test_rows_that_float32_calls_certain_are_still_ranked():
    answers = np.float32([[1, 1e-20, 0], [1, 1e-12, 3e-12], [1e-9, 1, 0], [1e-12, 0, 1]])
    scores = alarm_scores(answers, benign=0)
    assert (np.diff(scores) > 0).all()
    assert thresholded(answers, 0, scores[0]).tolist() == [0, 2, 1, 2]
    assert thresholded(answers, 0, scores[2]).tolist() == [0, 0, 0, 2]


@pytest.mark.parametrize("rows", [3, 7, 99, 197])
def test_the_least_rate_that_a_refusal_offers_is_accepted(rows):
    with pytest.raises(jaxids.InputError, match="Ask for") as refusal:
        check_rate(0.99 / rows, rows)
    offered = float(str(refusal.value).split("Ask for ")[1].split()[0])
    check_rate(offered, rows)
    assert offered == pytest.approx(1 / rows, rel=1e-3)


def test_a_rate_is_checked_against_the_dataset():
    dataset = prepare([flows()], DataSettings())
    check_max_fpr(dataset, 0.02)
    with pytest.raises(jaxids.InputError, match="1,000 benign validation rows"):
        check_max_fpr(dataset, 0.001)
    with pytest.raises(jaxids.InputError, match=r"data\.benign"):
        check_max_fpr(replace(dataset, benign=None), 0.02)


def test_a_run_reports_its_thresholded_predictions(plain_run):
    summary, detector = plain_run.summary, plain_run.detector
    assert summary["temperature"] == detector.temperature != 1
    assert summary["threshold"] == detector.threshold == detector.with_max_fpr(0.02).threshold
    assert 0 < summary["validation"]["false_positive_rate"] <= 0.02
    answers = pd.read_parquet(plain_run.folder / "test_predictions.parquet")
    alarms, benign = answers["prediction"] != "benign", answers["label"] == "benign"
    assert alarms.equals(1 - answers["probability_benign"] > detector.threshold)
    assert summary["test"]["false_positive_rate"] == alarms[benign].mean()
    assert summary["test"]["accuracy"] == (answers["prediction"] == answers["label"]).mean()
    likeliest = answers.filter(like="probability_").idxmax(axis=1)
    assert not alarms.equals(likeliest != "probability_benign")


@pytest.mark.parametrize("run", ["plain_run", "windowed_run"])
def test_importance_finds_the_telling_features(run, request):
    summary = request.getfixturevalue(run).summary
    rises = summary["importance"]
    assert sorted(rises) == sorted(summary["features"])
    assert list(rises)[:2] == ["size", "rate"]
    assert rises["rate"] > 5 * max(abs(rises["noise"]), abs(rises["proto"]))


def test_an_extension_keeps_the_detector_that_validates_better(
    plain_run, tmp_path, monkeypatch, capsys
):
    def spoilt_final(run, final=pipeline.STAGES["final"]):
        final(run)
        network = run.draft.members[0]
        run.draft.members[0] = replace(network, params=jax.tree.map(np.zeros_like, network.params))

    folder = shutil.copytree(plain_run.folder, tmp_path / "run")
    with monkeypatch.context() as patch:
        patch.setitem(pipeline.STAGES, "final", spoilt_final)
        longer = jaxids.resume(folder, generations=2)
    before, after = plain_run.summary, longer.summary
    assert stored(folder) | {"trials.csv": b""} == stored(plain_run.folder) | {"trials.csv": b""}
    assert all(after[key] == before[key] for key in ("test", "validation", "best", "importance"))
    assert after["stages"]["tune"]["candidates"] == len(longer.trials) == 4
    show_result(longer)
    assert "the earlier one was kept" in capsys.readouterr().out

    result = folder / "result.json"
    result.write_text(json.dumps(after | {"validation_score": after["rejected_extension"]}))
    assert "rejected_extension" not in jaxids.resume(folder, generations=3).summary
