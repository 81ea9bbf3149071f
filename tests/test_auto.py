"""The default recipe, searches with the user's own parts, and the engine as a plain call."""

import numpy as np
import pandas as pd
import pytest

import jaxids
from jaxids.population.devices import find_device
from jaxids.stages.greedy import pick_greedily
from tests.population.test_models import MASKED
from tests.runs.support import traffic

TINY = {
    "tune.space.steps": 8,
    "tune.space.layers": 2,
    "tune.space.dense1": [4, 8],
    "tune.space.dense2": 8,
    "tune.space.batch_size": 128,
    "tune.epochs": 3,
    "final.epochs": 3,
    "ensemble.networks": 3,
    "engine.max_shapes": 1,
}


def search(out, settings, **options):
    options = {"population": 9, "generations": 2, "budget": "1h", "quiet": True} | options
    return jaxids.search(traffic(), out=out, settings=settings, **options)


@pytest.fixture(scope="module", params=["cores", "fused"])
def result(request, tmp_path_factory):
    if request.param == "cores" and find_device().mode != "cores":
        pytest.skip("cores mode needs a CPU")
    return search(tmp_path_factory.mktemp("auto") / "run", TINY | {"engine.mode": request.param})


def test_auto_races_from_its_known_starts_to_an_ensemble(result):
    trials, summary = result.trials, result.summary
    assert summary["model"] == "step-mlp"
    assert summary["test"]["accuracy"] > 0.9
    assert trials.learning_rate[:2].tolist() == [0.003, 0.008]
    assert trials.status[:2].tolist() == ["ok", "ok"]
    assert set(trials.trained[trials.status == "stopped"]) == {0.111, 0.333}
    finishers = trials[trials.status == "ok"].learning_rate.tolist()
    assert all(
        one["learning_rate"] in finishers for one in summary["stages"]["final"]["configurations"]
    )
    assert len(summary["members"]) == len(summary["stages"]["ensemble"]["picked"])
    assert summary["temperature"] != 1
    assert (result.folder / "report.html").exists()


def test_an_earlier_runs_networks_can_be_refitted_without_a_search(result, tmp_path):
    refit = search(tmp_path / "refit", {"tune.enabled": False}, start_from=result.folder)
    assert refit.summary["stages"]["final"]["configurations"][0] == result.summary["best"]
    assert "tune" not in refit.summary["stages"]


def test_starts_of_another_model_are_refused(tmp_path):
    with pytest.raises(jaxids.InputError, match="of the lstm"):
        search(tmp_path / "run", {"tune.start": [{"model": "lstm"}]})
    with pytest.raises(jaxids.InputError, match=r"tune\.start.*'dense2'"):
        search(tmp_path / "run", {"tune.start": [{"dense": 8}]})


def test_a_search_over_a_built_in_and_an_own_model_by_an_own_fitness(tmp_path):
    own = "tests.population.test_models:MASKED"
    settings = {
        "tune.model": ["mlp", MASKED],
        "tune.fitness": lambda score, confusion: confusion[1, 0] + score.loss,
        "tune.space": {"mlp_layers": 2, "mlp_dense1": 8, "mlp_dense2": 8, "batch_size": 128},
        "tune.space.learning_rate": [0.01, 0.03],
        "tune.size_weight": 0.0,
        "tune.racing": False,
        "tune.epochs": 2,
        "final.epochs": 2,
        "engine.max_shapes": 1,
        "ensemble.method": "swarm",
        "ensemble.networks": 9,
    }
    result = search(tmp_path / "run", settings, generations=1)
    trials = result.trials.query("stage == 'tune'")
    assert (trials.width.notna() == (trials.model == own)).all()
    np.testing.assert_allclose(
        trials.fitness - trials.loss, (trials.fitness - trials.loss).round(), atol=1e-4
    )
    assert {member.model for member in result.detector.members} == {"mlp", own}
    assert result.detector.evaluate(traffic())["accuracy"] > 0.9
    with pytest.raises(jaxids.InputError, match="trust"):
        jaxids.load(result.folder)


def test_the_evaluator_scores_configurations_as_the_search_did(result):
    evaluate = jaxids.Evaluator(traffic(), settings=TINY)
    tried = result.trials.query("stage == 'tune' and status == 'ok'")
    scores = evaluate(tried[list(evaluate.space.dimensions)].to_dict("records"))
    assert isinstance(scores, pd.DataFrame)
    np.testing.assert_allclose(scores.fitness, tried.fitness, atol=2e-3)
    with pytest.raises(jaxids.InputError, match="dense1 = 64 is outside"):
        evaluate([{"dense1": 64}])


def test_greedy_picking_takes_complements_within_the_cost_and_leaves_the_harmful():
    likelihoods = np.tile([[0.9, 0.5], [0.9, 0.49], [0.4, 0.9], [0.1, 0.1]], 50)
    assert pick_greedily(likelihoods, np.ones(4), 4) == [0, 2, 1]
    assert pick_greedily(likelihoods, np.ones(4), 2) == [0, 2]
    assert pick_greedily(likelihoods, np.ones(4), 0) == [0]
