import shutil
import tomllib

import numpy as np
import pandas as pd
import pytest

import jaxids
from jaxids.models import candidates
from jaxids.population import Trainer
from jaxids.recipes.loading import built_in_recipes, load_recipe
from jaxids.stages import mask_scores, tune
from jaxids.stages.budget import Estimate
from jaxids.stages.networks import family_and_space
from jaxids.stages.searching import Search
from tests.runs.support import as_options, jaxids_command, small, stored, traffic


def run(table, out, recipe="fw-cnn", **overrides):
    return jaxids.search(table, recipe=recipe, out=out, settings=small(recipe, **overrides))


@pytest.mark.parametrize("recipe", built_in_recipes())
def test_every_recipe_runs_fused_and_its_copied_detector_repeats_the_result(
    recipe, table, tmp_path
):
    result = run(table, tmp_path / "run", recipe, engine__mode="fused")
    summary = result.summary
    assert summary["engine_mode"] == "fused"
    assert summary["test"]["accuracy"] > (0.25 if recipe == "fw-cnn-printed" else 0.6)
    assert summary["baseline"]["macro_f1"] > 0.85
    assert result.trials.columns[:4].tolist() == ["stage", "generation", "status", "fitness"]
    assert result.trials.groupby(["stage", "generation"]).size().eq(4).all()

    split = pd.read_parquet(result.folder / "split.parquet")
    rows = pd.read_csv(table)[split["part"].eq("test").to_numpy()]
    detector = jaxids.load(shutil.copytree(result.folder / "detector", tmp_path / "alone"))
    assert detector.evaluate(rows) == summary["test"]
    answers = detector.predict(rows[list(reversed(summary["features"]))])
    recorded = pd.read_parquet(result.folder / "test_predictions.parquet")
    pd.testing.assert_frame_equal(answers, recorded[answers.columns])


@pytest.mark.parametrize("model", ["cnn", "lstm"])
def test_a_real_search_ranks_its_first_candidates_alike_in_both_modes(model, table, tmp_path):
    recipe = "fw-cnn" if model == "cnn" else "fa-woa-gwo-lstm"
    settings = small(recipe, tune__model=model, tune__fitness="log-loss", tune__population=8)
    settings |= {"tune.space.learning_rate": [1e-3, 3e-2], "final.epochs": 1}
    settings |= {"data.encoding": "zscore", "tune.epochs": 8, "tune.generations": 2}
    fused, cores = (
        jaxids.search(
            table, recipe="fw-cnn", out=tmp_path / mode, settings=settings | {"engine.mode": mode}
        )
        .trials.query("generation == 0")
        .fitness
        for mode in ("fused", "cores")
    )
    assert np.ptp(cores) > 0.1
    assert fused.corr(cores, method="spearman") > 0.95


def test_the_command_prints_results_and_its_resolved_recipe_repeats_the_run(table, tmp_path):
    first = tmp_path / "first"
    done = jaxids_command(
        "search", table, "--recipe=fw-cnn", "--out", first, *as_options(small("fw-cnn"))
    )
    assert done.returncode == 0, done.stderr
    assert "trees, test" in done.stdout
    assert "generation 3/3" in done.stderr
    assert "candidates/s" in done.stderr
    assert "Traceback" not in done.stderr

    recipe = tomllib.loads((first / "recipe.toml").read_text())
    assert recipe["tune"]["space"]["kernel"] == {"low": 1, "high": 5}
    assert recipe["tune"]["optimizer_options"]
    again = jaxids.search(table, recipe=first / "recipe.toml", out=tmp_path / "again")
    assert stored(again.folder) == stored(first)
    best = again.trials.loc[again.trials.fitness.idxmin()]
    tuned = again.summary["stages"]["tune"]
    assert tuned["fitness"] == best.fitness
    final = again.summary["stages"]["final"]
    if tuned["fitness"] <= tuned["untuned_fitness"]:
        winner = final["configurations"][0]
        assert best[list(winner)].to_dict() == pytest.approx(winner)
    assert len(final["configurations"]) > 2
    assert min(map(len, final["curves"])) == 3  # retired at the first rung
    assert again.summary["best"] == final["configurations"][final["kept"][0]]
    untuned = final["configurations"].index(
        candidates.untuned(*family_and_space(load_recipe(first / "recipe.toml")))
    )
    fully_trained = final["curves"][untuned][final["best_epochs"][untuned] - 1]
    assert again.summary["validation"]["accuracy"] >= fully_trained["accuracy"] - 1e-6


def test_the_detector_has_the_weights_of_the_best_epoch(table, tmp_path):
    overfitting = {
        "final__epochs": 60,
        "final__decay": 1.0,
        "final__patience": 3,
        "tune__enabled": False,
    }
    summary = run(table, tmp_path / "run", **overfitting).summary
    final = summary["stages"]["final"]
    losses = [epoch["loss"] for epoch in final["curves"][0]]
    assert len(losses) == final["best_epochs"][0] + 3 < 60
    assert summary["validation"]["log_loss"] == pytest.approx(min(losses), rel=1e-3)
    assert losses[-1] > 1.002 * min(losses)


def test_the_learning_rate_falls_at_a_plateau(table, tmp_path):
    settings = {"final__epochs": 40, "final__patience": 0, "tune__enabled": False}
    steady, frozen = (
        [
            epoch["loss"]
            for epoch in run(table, tmp_path / str(decay), final__decay=decay, **settings).summary[
                "stages"
            ]["final"]["curves"][0]
        ]
        for decay in (1.0, 1e-9)
    )
    assert steady[:3] == frozen[:3]
    assert np.ptp(frozen[-5:]) < 1e-5 < np.ptp(steady[-5:])


def test_an_ensemble_too_large_for_the_memory_limit_trains_in_turns(table, tmp_path, monkeypatch):
    batch_sizes, start_compiling = [], Trainer.start_compiling

    def record_batch_size(trainer):
        batch_sizes.append(trainer.plan.buckets[0].trial_batch_size)
        return start_compiling(trainer)

    monkeypatch.setattr(Trainer, "start_compiling", record_batch_size)
    settings = small("fw-cnn", tune__enabled=False, ensemble__enabled=True, ensemble__networks=3)
    settings |= {"final.epochs": 3, "engine.mode": "fused", "ensemble.weights": [1, 1, 1]}
    together, in_turns = (
        jaxids.search(
            table, recipe="fw-cnn", out=tmp_path / memory, memory=memory, settings=settings
        )
        for memory in ("1GB", "400KB")
    )
    assert batch_sizes[1] < batch_sizes[0] == 3
    losses = [one.summary["validation"]["log_loss"] for one in (together, in_turns)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def test_class_weights_raise_the_recall_of_a_rare_class(tmp_path):
    random = np.random.default_rng(0)
    rare = random.random(3000) < 0.04
    rows = random.normal(size=(3000, 2)) + rare[:, None]
    settings = {
        "tune.model": "mlp",
        "tune.enabled": False,
        "final.epochs": 8,
        "data.encoding": "zscore",
    }
    plain, weighted = (
        jaxids.search(
            (rows, np.where(rare, "attack", "benign")),
            out=tmp_path / str(weights),
            settings=settings | {"training.class_weights": weights},
        ).summary["test"]["detection_rate"]
        for weights in (False, True)
    )
    assert weighted > plain + 0.3


def test_changing_the_test_rows_changes_no_trial_and_no_weight(tmp_path):
    rows, settings = traffic(), small("fox-tcn-dbo")
    other = rows[500:].assign(size=99.0, label=rows.label[500:].to_numpy()[::-1])
    first, second = (
        jaxids.search(
            rows[:500], test=test, recipe="fox-tcn-dbo", out=tmp_path / name, settings=settings
        )
        for name, test in (("first", rows[500:]), ("second", other))
    )
    assert stored(first.folder) == stored(second.folder)
    assert first.summary["test"]["accuracy"] > second.summary["test"]["accuracy"]


@pytest.mark.parametrize("method", ["knn", "network", "information-gain"])
def test_selection_keeps_the_telling_features_and_scores_no_mask_twice(
    method, table, tmp_path, monkeypatch
):
    scorer = mask_scores.NetworkScorer if method == "network" else mask_scores.KnnScorer
    score, seen = scorer.__call__, []
    monkeypatch.setattr(scorer, "__call__", lambda self, m: seen.extend(m) or score(self, m))
    settings = {
        "select.enabled": True,
        "select.method": method,
        "select.min_gain": 0.15,
        "select.size_weight": 0.2,
        "select.population": 12,
        "select.generations": 8,
        "tune.model": "mlp",
        "tune.enabled": False,
        "tune.space.learning_rate": 0.01,
        "final.epochs": 2,
        "data.encoding": "zscore",
        "data.folds": 2,
        "engine.mode": "fused",
    }
    result = jaxids.search(table, recipe="fw-cnn", out=tmp_path / "run", settings=settings)
    assert {"size", "rate"} <= set(result.summary["features"]) < set(traffic().columns[:-1])
    searched = [mask.tobytes() for mask in seen if not mask.all()]
    assert len(searched) == len(set(searched))
    if method != "information-gain":
        assert 0 < len(searched) < len(result.trials)


def test_every_stage_can_be_switched_off(table, tmp_path):
    off = {f"{stage}__enabled": False for stage in ("select", "tune", "final", "ensemble")}
    result = run(table, tmp_path / "run", "fa-woa-gwo-lstm", **off)
    assert result.trials.empty
    assert len(result.summary["members"]) == 1
    assert len(result.summary["stages"]["final"]["curves"][0]) == 3  # tune.epochs


def test_without_tuning_the_ensemble_holds_different_seeds(table, tmp_path):
    result = run(table, tmp_path / "run", "fa-woa-gwo-lstm", tune__enabled=False)
    first, second = result.detector.members
    assert first.configuration == second.configuration
    assert not np.allclose(first.params["output"]["kernel"], second.params["output"]["kernel"])
    assert sum(result.detector.weights) == pytest.approx(1)


def test_the_search_leaves_even_a_brief_final_fit_the_time_to_compile(table, tmp_path, monkeypatch):
    margins, runs, run_search, compile_seconds = [], [], Search.run, 3.0

    def record_margin(search, *arguments):
        run_search(search, *arguments)
        margins.append(runs[0].deadline("final") - search.latest_end() - compile_seconds)

    def create_brief_estimator(run):
        runs.append(run)
        return lambda configurations: Estimate(first=compile_seconds, later=0.0)

    monkeypatch.setattr(Search, "run", record_margin)
    monkeypatch.setattr(tune, "create_final_estimator", create_brief_estimator)
    settings = small("auto", budget="10m", tune__max_population=4, ensemble__enabled=False)
    jaxids.search(table, out=tmp_path / "run", settings=settings)
    assert min(margins) > 0


def test_a_spent_budget_shrinks_the_search_and_still_gives_a_detector(table, tmp_path):
    asked = {"budget": "0.001s", "tune__population": 40, "tune__generations": 30}
    result = run(table, tmp_path / "run", **asked)
    tune = load_recipe(result.folder / "recipe.toml").tune
    assert (tune.population, tune.generations, len(result.trials)) == (4, 1, 4)
    assert len(result.detector.predict(table)) == 600


def test_when_everything_diverges_there_is_no_detector(table, tmp_path):
    diverging = {"tune__space__learning_rate": [1e30, 1e31], "training__solver": "sgd"}
    relu = {f"tune__space__{one}_activation": "relu" for one in ("conv", "dense1", "dense2")}
    with pytest.raises(jaxids.InputError, match="learning_rate"):
        run(table, tmp_path / "run", **diverging, **relu)
    assert not (tmp_path / "run" / "detector").exists()
    assert set(pd.read_csv(tmp_path / "run" / "trials.csv").status) == {"diverged"}
