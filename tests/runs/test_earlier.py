"""Starting from an earlier run, and the code that a stored run may name."""

import sys

import pytest

import jaxids
from jaxids.recipes.loading import load_recipe
from jaxids.runs.earlier import best_configurations, recipe_like
from jaxids.runs.trust import code_named_in
from tests.runs.support import store_recipe


def test_the_final_networks_come_first_and_then_the_best_distinct_trials(unbroken):
    found = best_configurations(unbroken.folder, count=5)
    assert found[0] == {"model": "cnn", **unbroken.summary["best"]}
    assert len({repr(sorted(one.items())) for one in found}) == 5
    assert all(one.keys() == found[0].keys() for one in found)
    trials = unbroken.trials.sort_values("fitness", kind="stable")[[*unbroken.summary["best"]]]
    ranked = [{"model": "cnn", **one} for one in trials.drop_duplicates().to_dict("records")]
    assert found[1:] == [pytest.approx(one) for one in ranked if pytest.approx(one) != found[0]][:4]
    assert best_configurations(unbroken.folder / "detector") == found[:1]


def test_trials_of_several_families_keep_only_their_own_values(finished):
    (finished / "detector" / "detector.json").unlink()
    (finished / "trials.csv").write_text(
        "stage,generation,status,fitness,model,units,dropout,loss\n"
        "select,0,ok,0.0,,,,1\n"
        "tune,0,stopped,0.1,mlp,,0.25,1\n"
        "tune,0,diverged,,mlp,,0.75,\n"
        "tune,0,ok,0.3,lstm,8,0.5,1\n"
        "tune,1,ok,0.2,lstm,8,0.5,2\n"
        "tune,1,ok,0.0,ls"
    )
    assert best_configurations(finished) == [
        {"model": "lstm", "units": 8, "dropout": 0.5},
        {"model": "mlp", "dropout": 0.25},
    ]
    (finished / "trials.csv").unlink()
    with pytest.raises(jaxids.InputError, match="jaxids resume"):
        best_configurations(finished)


def test_a_folder_that_is_no_run_is_named(tmp_path):
    with pytest.raises(jaxids.InputError, match="holds no run or detector"):
        jaxids.search("demo", start_from=tmp_path)


def test_the_recipe_is_the_one_asked_for_but_for_its_machine_and_its_leaks(finished):
    asked = load_recipe("mgo-cnn", {"select.population": 40, "engine.memory": "1GB"})
    store_recipe(finished, asked, asked.with_settings("select", population=4))
    wanted = load_recipe("mgo-cnn", {"select.population": 40, "seed": 3})
    assert recipe_like(finished, {"seed": 3}, False) == wanted
    store_recipe(finished, load_recipe("mgo-cnn", paper_protocol=True))
    with pytest.raises(jaxids.InputError, match="--paper-protocol"):
        recipe_like(finished, {}, False)


def test_stored_code_is_imported_only_when_trusted(finished, tmp_path, monkeypatch):
    (tmp_path / "their_swarm.py").write_text(
        "from jaxids.optimizers import OPTIMIZERS\nSwarm = OPTIMIZERS['gwo-rfo']\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    named = {"tune.optimizer": "their_swarm:Swarm"}
    store_recipe(finished, load_recipe(finished / "recipe.toml", named))
    with pytest.raises(jaxids.InputError, match=r"tune\.optimizer.*--trust-code"):
        jaxids.resume(finished)
    with pytest.raises(jaxids.InputError, match=r"--set tune\.optimizer=their_swarm:Swarm"):
        jaxids.search("demo", start_from=finished)
    assert recipe_like(finished, named, False).tune.optimizer == "their_swarm:Swarm"
    assert "their_swarm" not in sys.modules
    jaxids.resume(finished, trust_code=True)
    assert sys.modules.pop("their_swarm")


def test_code_is_found_in_lists_and_tables_and_not_in_other_text():
    table = {
        "description": "a:B",
        "data": {"time_format": "%H:%M"},
        "select": {"fitness": "a:F"},
        "tune": {"model": ["mlp", "a:M"], "start": [{"model": "a:S"}]},
    }
    assert dict(code_named_in(table)) == {
        "select.fitness": "a:F",
        "tune.model": "a:M",
        "tune.start.model": "a:S",
    }


def test_a_search_from_a_run_takes_its_recipe_and_tries_its_winner_first(unbroken, table, tmp_path):
    settings = {"final.epochs": 1}
    later = jaxids.search(
        table, start_from=unbroken.folder, out=tmp_path, generations=1, settings=settings
    )
    best = unbroken.summary["best"]
    assert len(later.trials) == 4
    assert later.trials.iloc[0][[*best]].to_dict() == pytest.approx(best)
