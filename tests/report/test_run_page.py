import html
import json
import re
import shlex
import subprocess
import sys

import pytest

from jaxids import InputError
from jaxids.cli.report import rewrite_report
from jaxids.recipes.loading import load_recipe
from jaxids.report.command import repeat_command
from jaxids.report.record import read_record
from jaxids.runs.folder import RunFolder
from tests.report.support import (
    AWKWARD_NAMES,
    FIFTEEN_CLASSES,
    Page,
    edit,
    give_classes,
    give_raced_trials,
    texts_in,
)

NOTICES = ("Not finished.", "Synthetic data.", "The paper's protocol.")


@pytest.fixture(scope="module")
def page(searched):
    return Page(searched)


def test_a_finished_run_shows_its_results(searched, page):
    result = json.loads((searched / "result.json").read_bytes())
    test, trees = result["test"], result["baseline"]

    assert " ".join(page.sections) == "search detector scores classes features audit time repeat"
    assert f"Macro-F1 {test['macro_f1']:.4f} trees {trees['macro_f1']:.4f}" in page.text
    for name, counts in zip(*test["confusion"].values(), strict=True):
        assert " ".join([name, *map(str, counts)]) in page.text
    for name, scores in test["per_class"].items():
        assert f"{name} {scores['support']} {scores['precision']:.4f}" in page.text
    assert all(note in page.text for note in result["notes"])
    assert not any(notice in page.text for notice in NOTICES)

    charts = " ".join(page.images)
    assert f"to {result['stages']['tune']['fitness']:.4g} in generation 2" in charts
    for subject in ("distance between", "against learning_rate", "loss by epoch", "Precision"):
        assert subject in charts


def test_importance_and_the_alarm_threshold_are_shown(searched, page):
    result = json.loads((searched / "result.json").read_bytes())
    ranked = sorted(result["importance"].items(), key=lambda item: -item[1])
    assert " ".join(f"{name} {rise:z.4f}" for name, rise in ranked) in page.text
    assert f"threshold {result['threshold']} false-positive rate allowed 10.000%" in page.text


def test_names_stay_text(page):
    assert not page.tags & {"script", "b"}
    assert {"<script>", "[bold]scan", "<b>size"} <= set(page.pieces)


def test_the_command_names_the_data_and_the_resolved_recipe(searched, page):
    command = html.unescape(re.search('<pre id="command">(.*?)</pre>', page.html)[1])
    *words, recipe = shlex.split(command)
    assert words == ["jaxids", "search", str(next(searched.parent.glob("*.csv"))), "--recipe"]
    assert load_recipe(recipe).to_table() == RunFolder(searched).read_manifest().recipe


@pytest.mark.parametrize(
    ("data", "test", "start"),
    [
        (["demo"], ["/a b", "/c"], "jaxids search demo --test '/a b' --test /c --recipe '"),
        (None, [], "jaxids.search(data, recipe='"),
        (["/a"], None, "jaxids.search(['/a'], test=test, recipe='"),
    ],
)
def test_the_command_follows_where_the_rows_came_from(run, data, test, start):
    edit(run / "run.json", data=data, test=test)
    assert repeat_command(read_record(run)).startswith(start)


@pytest.mark.parametrize(
    ("trees", "verdict"),
    [
        (0.9, "Boosted trees beat this detector: macro-F1 0.9000 against 0.8000"),
        (0.7, "This detector beat boosted trees: macro-F1 0.8000 against 0.7000"),
        (0.80001, "This detector ties with boosted trees"),
    ],
)
def test_the_page_says_who_won(run, trees, verdict):
    edit(run / "result.json", test__macro_f1=0.8, baseline__macro_f1=trees)
    assert verdict in Page(run).text


def test_the_winner_is_the_best_network_that_a_greedy_ensemble_picked(run):
    curves = [[{"loss": loss, "macro_f1": 0.5}] for loss in (0.3, 0.1, 0.2)]
    final = {"kept": [1, 2, 0], "best_epochs": [1, 1, 1, 0], "curves": [*curves, []]}
    edit(run / "result.json", stages__final=final, stages__ensemble={"picked": [1, 2]})
    page = Page(run)
    assert "kept 2 of 4 networks" in page.text
    assert "Validation loss by epoch. The winner was kept at epoch 1, with 0.2000." in page.images


def test_a_run_being_extended_shows_its_search_and_no_stale_score(run):
    edit(run / "run.json", finished=False, data=["demo"], recipe__protocol="paper")
    page = Page(run)
    assert page.sections == ["search", "audit", "time", "repeat"]
    assert all(notice in page.text for notice in NOTICES)
    assert f"jaxids resume '{run}'" in page.text


def test_a_trial_that_is_half_written_is_left_out(run):
    with (run / "trials.csv").open("a") as file:
        file.write("tune,3,ok,0.")
    assert "12 candidates in 3 generations" in Page(run).text


def test_a_run_that_has_only_just_begun(run):
    for name in ("result.json", "trials.csv", "split.parquet", "recipe.toml"):
        (run / name).unlink()
    edit(run / "run.json", finished=False, seconds={})
    assert Page(run).sections == ["audit", "repeat"]


def test_a_search_in_which_everything_has_diverged(run):
    trials = give_raced_trials(run, generations=1, population=4)
    trials.assign(status="diverged", fitness=None).to_csv(run / "trials.csv", index=False)
    edit(run / "run.json", finished=False)
    assert "4 candidates in 1 generation; 4 diverged" in Page(run).text


def test_a_large_race_between_families_makes_a_small_page(run):
    trials = give_raced_trials(run, generations=1000, population=20, models=AWKWARD_NAMES[4:6])
    give_classes(run, FIFTEEN_CLASSES, rows=20_000)
    page = Page(run)

    best = trials.loc[trials[trials["status"] == "ok"]["fitness"].idxmin()]
    assert f"Rank 1 2 3 4 5 fitness {best['fitness']:.5g} " in page.text
    models = page.images[f"Fitness against model. The best candidate's value: {best['model']}."]
    assert {"$x$", "_a"} <= set(texts_in(models))
    assert len(page.html) < 1_000_000


@pytest.mark.parametrize("name", ["trials.csv", "split.parquet", "test_predictions.parquet"])
def test_a_damaged_file_is_named_and_the_old_page_kept(run, name):
    (run / "report.html").write_text("earlier")
    (run / name).write_text("something,else\n1,2\n")
    with pytest.raises(InputError, match=f"{name} is damaged"):
        rewrite_report(run)
    assert (run / "report.html").read_text() == "earlier"


def test_a_folder_without_a_run_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no run and no study"):
        rewrite_report(tmp_path)


def test_the_command_needs_no_lock_and_imports_neither_jax_nor_the_users_code(run):
    (run.parent / "users_network.py").write_text("class Network: ...")
    edit(run / "run.json", recipe__tune__model="users_network:Network")
    script = "from jaxids.cli import main\ntry: main()\nfinally: import sys; print(*sys.modules)"
    with RunFolder(run).locked():
        command = [sys.executable, "-c", script, "report", run.name]
        done = subprocess.run(command, cwd=run.parent, capture_output=True, text=True, check=True)

    printed, modules = done.stdout.splitlines()
    assert (run.parent / printed).samefile(run / "report.html")
    assert "trust <code>users_network:Network" in (run / "report.html").read_text(encoding="utf-8")
    assert "matplotlib" in modules.split()
    assert not {"jax", "orbax", "matplotlib.pyplot", "users_network"} & set(modules.split())
