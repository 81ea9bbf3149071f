import json
import shutil
from collections import Counter

import pandas as pd
import pytest
from typer.testing import CliRunner

import jaxids
from jaxids.cli.app import app
from jaxids.report.run_page import write_run_report
from jaxids.stages import pipeline
from jaxids.study import run_study
from jaxids.study.folder import StudyFolder
from tests.runs.support import stored
from tests.study.support import STUDY, stable_tables, write_study


def stages_run(work):
    return Counter((seed, stage) for seed, stage, _ in work.stages)


def run_of(result, variant, seed=0):
    cells = result.tables["cells"].set_index(["variant", "seed"])
    return result.folder / "cells" / cells.loc[(variant, seed), "cell"]


@pytest.fixture
def copied(finished, tmp_path):
    return shutil.copytree(finished.folder, tmp_path / "out")


def test_each_distinct_prefix_of_stages_runs_once(finished):
    # The two recipes part at `final`, where one trains two networks and the other one.
    expected = {"baseline": 1, "select": 1, "tune": 1, "final": 2, "ensemble": 1}
    assert stages_run(finished.work) == {
        (seed, stage): runs for seed in (0, 1) for stage, runs in expected.items()
    }
    assert finished.work.prepared == [0, 1]
    cells = finished.result.tables["cells"]
    assert set(cells["status"]) == {"done"}
    evaluations = {"all": 24, "one network": 16, "tree": 8, "boosted trees": 0}
    assert cells.groupby("variant")["evaluations"].mean().to_dict() == evaluations


def test_a_cell_that_shared_stages_is_the_run_that_a_search_makes_alone(finished, tmp_path):
    cell = run_of(finished.result, "one network")
    data, recipe = finished.file.with_name("traffic.csv"), cell / "recipe.toml"
    alone = jaxids.search(data, recipe=recipe, out=tmp_path / "alone", quiet=True)
    assert stored(alone.folder) == stored(cell)
    assert not (cell / "report.html").exists()
    page = write_run_report(shutil.copytree(cell, tmp_path / "copy"))
    assert page.stat().st_size
    scores = finished.result.tables["cells"].set_index(["variant", "seed"])["macro_f1"]
    assert scores["one network", 0] == alone.summary["test"]["macro_f1"]
    assert scores["boosted trees", 0] == alone.summary["baseline"]["macro_f1"]


def test_variants_share_their_split_by_seed(finished):
    first, rival, other_seed = (
        pd.read_parquet(run_of(finished.result, *cell) / "split.parquet")
        for cell in (("all", 0), ("one network", 0), ("all", 1))
    )
    assert first.equals(rival)
    assert not first.equals(other_seed)


def test_only_what_is_new_or_edited_runs(finished, copied, tmp_path, work):
    run_study(write_study(tmp_path), out=copied, quiet=True)
    assert (work.prepared, work.stages) == ([], set())
    assert stable_tables(copied) == stable_tables(finished.folder)

    variants = {
        "renamed": {},
        "one network": {"settings": {"ensemble.enabled": False, "final.epochs": 2}},
        "other weights": {"settings": {"ensemble.fitness": "log-loss"}},
    }
    run_study(write_study(tmp_path, variants=variants, seeds=[1]), out=copied, quiet=True)
    assert stages_run(work) == {(1, "final"): 1, (1, "ensemble"): 1}


def test_a_new_seed_leaves_the_others_alone(copied, tmp_path, work):
    file = write_study(tmp_path, variants={"tree": {"baseline": "tree"}}, seeds=1)
    run_study(file, out=copied, quiet=True)
    file = write_study(tmp_path, variants={"tree": {"baseline": "tree"}}, seeds=2)
    result = run_study(file, out=copied, quiet=True)
    assert work.prepared == [0, 1]
    assert result.tables["scores"]["seeds"].tolist() == ["2", "2"]


def test_baselines_need_no_recipe_beside_them(finished, tmp_path, work):
    variants = {name: {"baseline": name} for name in ("forest", "svm", "knn", "boosted-trees")}
    alone = run_study(write_study(tmp_path, variants=variants, seeds=1), out=tmp_path / "out")
    assert not work.stages
    variants["tree"] = STUDY["variants"]["tree"]
    alone = run_study(write_study(tmp_path, variants=variants, seeds=1), out=alone.folder)

    scores = alone.tables["cells"].set_index("variant")["macro_f1"]
    assert (scores > 0.8).all()
    beside = finished.result.tables["cells"].query("seed == 0").set_index("variant")["macro_f1"]
    assert (scores["tree"], scores["boosted-trees"]) == (beside["tree"], beside["boosted trees"])


def test_a_failed_cell_is_shown_stops_nothing_and_is_tried_again(copied, tmp_path, work):
    def broken(run):
        raise RuntimeError("out of luck")

    other = {"settings": {"tune.optimizer": "random", "ensemble.fitness": "log-loss"}}
    file = write_study(tmp_path, variants={"new": other, "knn": {"baseline": "knn"}}, seeds=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(pipeline.STAGES, "ensemble", broken)
        ended = CliRunner().invoke(app, ["study", str(file), "--out", str(copied)])
    assert ended.exit_code == 1
    assert "new / seed 0 failed: RuntimeError: out of luck" in ended.stdout
    assert "out of luck" in (copied / "report.html").read_text(encoding="utf-8")
    seeds = pd.read_csv(copied / "tables" / "scores.csv")["seeds"]
    assert seeds.tolist() == ["0, 1 failed", "1", "1"]

    # What the failed cell had finished serves a mended variant, and the cell itself.
    work.stages.clear()
    mended = {"settings": other["settings"] | {"ensemble.enabled": False}}
    file = write_study(tmp_path, variants={"mended": mended, "new": other}, seeds=1)
    assert set(run_study(file, out=copied).tables["cells"]["status"]) == {"done"}
    assert stages_run(work) == {(0, "final"): 1, (0, "ensemble"): 1}


def test_a_dry_run_lists_the_cells_and_writes_nothing(copied, tmp_path):
    file, before = write_study(tmp_path, seeds=3), sorted(copied.rglob("*"))
    index = json.loads((copied / "study.json").read_bytes())
    ended = CliRunner().invoke(app, ["study", str(file), "--out", str(copied), "--dry-run"])
    lines = [" ".join(line.split()) for line in ended.stdout.splitlines()]
    assert "traffic / all / seed 1 done" in lines
    shares = "traffic / one network / seed 2 to run baseline, select, tune "
    assert any(line.startswith(shares) for line in lines)
    assert lines[-1].startswith("4 of 12 cells to run: roughly ")
    assert sorted(copied.rglob("*")) == before
    assert json.loads((copied / "study.json").read_bytes()) == index


def test_two_commands_cannot_share_a_folder(finished):
    with StudyFolder(finished.folder).locked(), pytest.raises(jaxids.InputError, match="in use"):
        run_study(finished.file, out=finished.folder)
