import os
import subprocess
import sys

import pytest

import jaxids
from jaxids.recipes.loading import built_in_recipes, load_recipe, parse_assignment
from jaxids.runs.folder import RunFolder
from jaxids.stages.budget import Estimate, Size, grow_to_fill, shrink_to_fit
from tests.runs.support import jaxids_command, traffic


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": "nowhere.csv"}, "nowhere.csv"),
        ({"data": traffic().drop(columns=["label", "proto"])}, "--label"),
        ({"data": traffic().assign(label="benign")}, "class"),
        ({"settings": {"tune.space.filters": [64, 32]}}, "filters.*empty"),
        ({"settings": {"tune.space.filtres": 3}}, "Did you mean 'filters'"),
        ({"settings": {"tune.space.dropout": 1.0}}, "dropout must be"),
        ({"settings": {"tune.space.batch_size": 0}}, "batch_size must be above 0"),
        ({"settings": {"tune.space.conv_activation": "rellu"}}, "Did you mean 'relu'"),
        ({"settings": {"tune.epoch": 3}}, "Did you mean 'tune.epochs'"),
        ({"settings": {"tune.epochs": 0}}, "tune.epochs = 0"),
        ({"settings": {"tune.model": "lsmt"}}, "Did you mean 'lstm'"),
        ({"settings": {"tune.optimizer": "gwoo"}}, "Did you mean 'gwo'"),
        ({"settings": {"ensemble.weights": [1, 2]}}, "give 5 weights"),
        ({"settings": {"tune.rows": 1}}, "write 1.0"),
        ({"population": 2}, "at least 4"),
        ({"budget": "soon"}, "10m"),
        ({"memory": "lots"}, "engine.memory"),
        ({"recipe": "fw-cn"}, "Did you mean 'fw-cnn'"),
        ({"recipe": "gone.toml"}, "gone.toml"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(options, message, table, tmp_path):
    with pytest.raises(jaxids.InputError, match=message):
        jaxids.search(**{"data": table, "recipe": "fw-cnn", "out": tmp_path / "run"} | options)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("name", "message"), [("run.json", "jaxids resume"), ("a.txt", "empty")])
def test_a_used_out_folder_gets_one_line_and_is_left_alone(name, message, tmp_path):
    (tmp_path / name).write_text("precious")
    done = jaxids_command("search", "demo", "--out", tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {name: "precious"}


def test_a_memory_limit_that_holds_no_network_leaves_the_folder_free(table, tmp_path):
    with pytest.raises(jaxids.InputError, match="--memory"):
        jaxids.search(table, out=tmp_path, memory="1KB")
    RunFolder(tmp_path).require_vacant()


def test_a_mistake_in_a_recipe_file_names_the_file_and_the_key(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text("[final]\npatiense = 3\n", encoding="utf-8-sig")
    with pytest.raises(jaxids.InputError, match=r"mine\.toml.*'final\.patience'"):
        load_recipe(path)


def test_the_command_line_loads_no_heavy_library_for_a_usage_error():
    script = (
        "import sys, jaxids.cli, jaxids.api, jaxids.cli.results\n"
        "sys.exit(bool({'jax', 'pandas', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_class_that_the_locale_cannot_print_is_escaped(tmp_path):
    traffic().replace("dos", "déni").to_csv(tmp_path / "flows.csv", index=False)
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = jaxids_command("inspect", tmp_path / "flows.csv", env=ascii_only)
    assert done.returncode == 0, done.stderr
    assert "d\\xe9ni" in done.stdout


def test_a_printed_recipe_can_be_saved_and_used(tmp_path):
    assert all(name in jaxids_command("recipes").stdout for name in built_in_recipes())
    path = tmp_path / "copy.toml"
    path.write_text(jaxids_command("recipes", "mgo-cnn").stdout)
    assert load_recipe(path) == load_recipe("mgo-cnn")


def test_overrides_win_over_the_paper_and_a_new_model_brings_its_own_space():
    overrides = {"tune.space.units": 8, "tune.model": "lstm", "data.split": "stratified"}
    recipe = load_recipe("fw-cnn-printed", overrides, paper_protocol=True)
    assert recipe.tune.space == {"units": 8}
    assert (recipe.protocol, recipe.data.split) == ("paper", "stratified")
    assert recipe.data.rows_per_class == 10_000


@pytest.mark.parametrize(
    ("text", "value"),
    [("3", 3), ("lstm", "lstm"), ("[1, 2]", [1, 2]), ("[a,b]", ["a", "b"]), ("false", False)],
)
def test_set_reads_toml_or_plain_text(text, value):
    assert parse_assignment(f"key={text}") == ("key", value)


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("1.5m", 90), ("1h 30min", 5400)])
def test_budgets(text, seconds):
    assert load_recipe(overrides={"budget": text}).budget == seconds


@pytest.mark.parametrize(
    ("seconds", "rows_shrink", "population_shrinks"),
    [(1e4, False, False), (1000, True, False), (200, True, True)],
)
def test_a_budget_shrinks_rows_before_the_population(seconds, rows_shrink, population_shrinks):
    def estimate(size):
        return Estimate(*[size.rows * size.population / 1000] * 2)

    size, expected = shrink_to_fit(Size(20_000, 50), 30, seconds, estimate, 4)
    assert (size.rows < 20_000, size.population < 50) == (rows_shrink, population_shrinks)
    assert 8 <= expected.generations_within(seconds, 30) <= 10


@pytest.mark.parametrize(
    ("generations", "most", "expected"), [(999, 96, 48), (999, 30, 24), (3, 96, 12)]
)
def test_spare_time_grows_the_population_unless_the_generations_end_first(
    generations, most, expected
):
    def estimate(size):
        return Estimate(size.population, size.population)

    assert grow_to_fill(Size(1, 12), generations, 1500, estimate, most)[0].population == expected
