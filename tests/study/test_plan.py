import shutil
from pathlib import Path

import pytest

from jaxids import InputError
from jaxids.study.conduct import planned
from jaxids.study.fairness import made_fair
from jaxids.study.file import read_study
from jaxids.study.variants import variants_for
from tests.study.support import STUDY, write_study

STUDIES = Path(__file__).parents[2] / "experiments" / "studies"


def plan_of(folder, settings=None, **changes):
    return planned(write_study(folder, settings, **changes), folder / "out")[0]


def cells_by_variant(plan):
    cells = {cell.key: cell for cell in plan.cells}
    return {place.variant: cells[place.cell] for place in plan.index.places if place.seed == 0}


def keys(plan):
    return {cell.key for cell in plan.cells}


def test_subsets_expand_and_share_their_prefixes(tmp_path):
    variant = {"subsets": ["select", "tune", "ensemble"], "skip": "tune+ensemble"}
    cells = cells_by_variant(plan_of(tmp_path, variants={"v": variant}))
    subsets = "none select tune ensemble select+tune select+ensemble select+tune+ensemble"
    assert list(cells) == [*(f"v, {name}" for name in subsets.split()), "boosted trees"]
    assert cells["v, select+ensemble"].recipe.stages == ["select", "final", "ensemble"]

    def distinct(stage):
        return len({cell.stages[stage] for cell in cells.values() if stage in cell.stages})

    assert [distinct(stage) for stage in ("baseline", "select", "tune", "final")] == [1, 1, 2, 7]


@pytest.mark.parametrize(
    ("key", "value", "shared"),
    [
        ("ensemble.optimizer", "random", ["baseline", "select", "tune", "final"]),
        ("ensemble.method", "greedy", ["baseline", "select", "tune"]),
        ("ensemble.networks", 3, ["baseline", "select", "tune"]),
        ("final.epochs", 4, ["baseline", "select", "tune"]),
        ("training.l2", 0.1, ["baseline", "select"]),
        ("tune.epochs", 2, ["baseline", "select"]),
        ("select.neighbours", 3, ["baseline"]),
        ("data.encoding", "log", []),
    ],
)
def test_a_setting_unshares_the_stage_that_reads_it_and_all_after(tmp_path, key, value, shared):
    cells = cells_by_variant(plan_of(tmp_path, variants={"a": {}, "b": {"settings": {key: value}}}))
    first, second = cells["a"], cells["b"]
    assert [stage for stage, key in first.stages.items() if second.stages[stage] == key] == shared
    assert first.key != second.key


def test_masks_scored_by_a_network_are_not_shared_between_networks(tmp_path):
    changes = {"a": {}, "wider": {"tune.space.dense1": 16}, "longer": {"tune.epochs": 2}}
    variants = {name: {"settings": settings} for name, settings in changes.items()}
    cells = cells_by_variant(plan_of(tmp_path, {"select.method": "network"}, variants=variants))
    first, wider, longer = (cells[name].stages["select"] for name in changes)
    assert first == longer != wider


def test_names_order_and_place_are_not_a_cells_identity(tmp_path, monkeypatch):
    before = keys(plan_of(tmp_path))
    renamed = {f"new {name}": one for name, one in reversed(STUDY["variants"].items())}
    datasets = {"other": STUDY["datasets"]["traffic"]}
    assert keys(plan_of(tmp_path, variants=renamed, datasets=datasets, seeds=[1, 0])) == before

    (tmp_path / "moved").mkdir()
    shutil.move(tmp_path / "traffic.csv", tmp_path / "moved")
    monkeypatch.setenv("JAXIDS_STUDY_DATA", str(tmp_path / "moved"))
    assert keys(planned(tmp_path / "study.toml", tmp_path / "out")[0]) == before


def test_changed_data_makes_every_cell_new(tmp_path):
    before, data = keys(plan_of(tmp_path)), tmp_path / "traffic.csv"
    data.write_text(data.read_text().replace("dos", "dot", 1))
    assert keys(planned(tmp_path / "study.toml", tmp_path / "out")[0]).isdisjoint(before)


@pytest.mark.parametrize(
    "variants",
    [
        {"v": {"optimizers": ["woa-gwo", "pso"]}},
        {f"v, {name}": {"settings": {"tune.optimizer": name}} for name in ("woa-gwo", "pso")},
    ],
)
def test_rival_optimizers_gain_random_search_and_none_stops_early(tmp_path, variants):
    cells = cells_by_variant(
        plan_of(tmp_path, {"tune.optimizer_options.reach": 1.5}, variants=variants)
    )
    assert list(cells) == ["v, woa-gwo", "v, pso", "v, random", "boosted trees"]
    tunes = [cells[name].recipe.tune for name in list(cells)[:3]]
    assert [tune.optimizer for tune in tunes] == ["woa-gwo", "pso", "random"]
    assert {tune.population * tune.generations for tune in tunes} == {8}
    assert not any(tune.stop_when_converged for tune in tunes)


def test_an_untuned_baseline_drops_the_space_of_another_family(tmp_path):
    recipe = cells_by_variant(plan_of(tmp_path, variants={"v": {"baseline": "lstm"}}))["v"].recipe
    assert (recipe.tune.model, recipe.stages) == ("lstm", ["final"])
    assert "dense1" not in recipe.tune.space


def test_a_recipes_own_budget_is_dropped(tmp_path):
    (tmp_path / "timed.toml").write_text('budget = "1m"')
    assert {cell.recipe.budget for cell in plan_of(tmp_path, recipe="timed.toml").cells} == {None}


def test_a_file_extends_another_from_any_folder(tmp_path):
    write_study(tmp_path, {"tune.space.dropout": {"choices": [0.1, 0.2]}})
    (tmp_path / "sub").mkdir()
    small = tmp_path / "sub" / "small.toml"
    lines = [
        'extends = "../study.toml"',
        "seeds = [7]",
        "settings.tune.space.dropout = { low = 0.3, high = 0.4 }",
        "variants.tree.enabled = false",
    ]
    small.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    plan = planned(small, tmp_path / "out")[0]
    assert [place.variant for place in plan.index.places] == ["all", "one network", "boosted trees"]
    recipe = plan.cells[0].recipe
    assert (recipe.seed, recipe.final.epochs, plan.index.title) == (7, 3, "small")
    assert recipe.tune.space["dropout"]["low"] == 0.3


def rivals(**settings):
    other = {"tune.optimizer": "woa-gwo"} | {k.replace("__", "."): v for k, v in settings.items()}
    return {"variants": {"a": {}, "b": {"settings": other}}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 3}, "Did you mean 'seeds'"),
        ({"seeds": 0}, "seeds: give a count"),
        ({"seeds": [1.5]}, "seeds.0"),
        ({"variants": {}}, "at least one"),
        ({"variants": {"v": 3}}, "variants.v"),
        ({"variants": {"v": {"baselin": "svm"}}}, "variants.v.baselin.*'baseline'"),
        ({"variants": {"v": {"baseline": "svn"}}}, "variants.v.baseline.*'svm'"),
        ({"variants": {"v": {"features": "all"}}}, "no effect without baseline"),
        ({"variants": {"v": {"baseline": "svm", "subsets": ["tune"]}}}, "only one of"),
        ({"variants": {"v": {"subsets": ["tune"], "skip": "tun"}}}, "Did you mean 'tune'"),
        ({"variants": {"v": {"optimizers": ["gwoo"]}}}, "variant 'v'.*Did you mean 'gwo'"),
        ({"variants": {"v": {"optimizers": ["gwo"]}, "v, gwo": {}}}, "Two variants are named"),
        ({"variants": {"boosted trees": {}}}, "Two variants are named"),
        (
            {"variants": {"v": {"optimizers": ["gwo"], "settings": {"tune.enabled": False}}}},
            "No opt",
        ),
        ({"settings": {"tune.epoch": 1}}, "Did you mean 'tune.epochs'"),
        ({"settings": {"budget": "1m"}}, "depend on the clock"),
        ({"settings": {"seed": 1}}, "cannot set seed"),
        ({"settings": {"select.features": "learned"}}, "no learned features"),
        ({"reference": "al"}, "Did you mean 'all'"),
        ({"metrics": ["macro-f1"]}, "Did you mean 'macro_f1'"),
        ({"datasets": {"d": {"data": "gone.csv"}}}, "dataset 'd'.*gone.csv: no such file"),
        ({"extends": "study.toml"}, "extends itself"),
        (rivals(data__test_share=0.3), "differ in data.test_share"),
        (rivals(tune__generations=3), "'a' has 8 evaluations in tune and 'b' has 12"),
        (rivals(tune__stop_when_converged=True), "before its rivals"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(tmp_path, changes, message):
    with pytest.raises(InputError, match=rf"study\.toml.*{message}"):
        plan_of(tmp_path, **changes)
    assert not (tmp_path / "out").exists()


def test_the_folder_is_neither_somebody_elses_nor_among_the_data(tmp_path):
    file = write_study(tmp_path, datasets={"d": {"data": "."}})
    with pytest.raises(InputError, match="neither empty nor a study"):
        planned(file, tmp_path)
    with pytest.raises(InputError, match="would be read as data"):
        planned(file, tmp_path / "out")


@pytest.mark.parametrize("file", sorted(STUDIES.glob("*.toml")), ids=lambda file: file.stem)
def test_each_papers_study_has_both_protocols_and_random_search(file):
    study = read_study(file)
    datasets = [one for one in study.datasets.values() if one.enabled]
    assert {one.paper_protocol for one in datasets} == {True, False}
    for dataset in datasets:
        names = [variant.name for variant in made_fair(variants_for(study, dataset))]
        assert study.reference in names
        assert any("random" in name for name in names)
