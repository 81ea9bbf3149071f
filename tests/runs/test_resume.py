import shutil
import signal
from functools import partial

import pandas as pd
import pytest

import jaxids
from jaxids.runs.checkpoints import Checkpoints
from jaxids.runs.folder import RunFolder
from tests.runs.children import command, in_child, signal_at_write
from tests.runs.soak import soak
from tests.runs.support import as_options, small, stored, traffic


def checkpoint_every_generation():
    from jaxids.stages import ensemble, select

    select._CHECKPOINT_SECONDS = ensemble._CHECKPOINT_SECONDS = 0


def signalled(number, stage, checkpoint, *arguments):
    """Run a command, and signal it while `stage` writes a checkpoint."""
    return in_child(
        checkpoint_every_generation,
        partial(signal_at_write, number, rf"checkpoints/{stage}/{checkpoint}\D.*archive"),
        partial(command, *arguments),
    )


@pytest.mark.parametrize(
    ("recipe", "mode", "stages"),
    [
        ("fa-woa-gwo-lstm", "cores", ["select", "tune", "final", "ensemble"]),
        ("fw-cnn", "fused", ["tune", "final"]),
        ("mgo-cnn", "cores", ["final", "select"]),
    ],
)
def test_a_run_killed_inside_each_stage_ends_as_an_unbroken_one(
    recipe, mode, stages, table, tmp_path
):
    settings, broken = small(recipe, engine__mode=mode), tmp_path / "broken"
    unbroken = jaxids.search(table, recipe=recipe, out=tmp_path / "unbroken", settings=settings)

    arguments = ["search", table, "--recipe", recipe, "--out", broken, *as_options(settings)]
    for stage in stages:
        killed = signalled(signal.SIGKILL, stage, 4 if stage == "final" else 2, *arguments)
        assert killed.status == -signal.SIGKILL, killed.output
        assert Checkpoints(broken / "checkpoints" / stage).latest().notes["closed"] is None
        assert not (broken / "result.json").exists()
        arguments = ["resume", broken]
    resumed = jaxids.resume(broken)

    assert stored(broken) == stored(unbroken.folder)
    assert resumed.summary["test"] == unbroken.summary["test"]
    assert all(len(list(stage.glob("*/"))) <= 2 for stage in (broken / "checkpoints").iterdir())


def checkpoint_every_segment():
    from jaxids.population import executor, scoring

    scoring.PAUSE_SECONDS, executor.SEGMENT_SECONDS = 0, 1e-3


def test_a_run_killed_inside_a_race_and_an_epoch_ends_as_an_unbroken_one(table, tmp_path):
    settings, broken = small("auto"), tmp_path / "broken"
    unbroken = jaxids.search(table, out=tmp_path / "unbroken", settings=settings)
    arguments = ["search", table, "--out", broken, *as_options(settings)]
    for stage, key, number in (("tune", "scorer", 7), ("final", "fitting", 2)):
        written = rf"checkpoints/{stage}/{number}\D.*archive"
        kill = partial(signal_at_write, signal.SIGKILL, written)
        killed = in_child(checkpoint_every_segment, kill, partial(command, *arguments))
        assert killed.status == -signal.SIGKILL, killed.output
        checkpoint = Checkpoints(broken / "checkpoints" / stage).latest()
        assert checkpoint.notes[key].get("population") or checkpoint.notes[key]["targets"]
        assert any("first_moment" in name for name in checkpoint.get_arrays(key))
        arguments = ["resume", broken]
    jaxids.resume(broken)
    assert stored(broken) == stored(unbroken.folder)


def test_a_run_killed_at_random_moments_ends_as_an_unbroken_one(tmp_path):
    assert soak(tmp_path, "fw-cnn", kills=3, seed=1) >= 1


@pytest.fixture(scope="module")
def stopped_once(table, tmp_path_factory):
    run = tmp_path_factory.mktemp("stopped") / "a run"
    options = ["--recipe", "fw-cnn", *as_options(small("fw-cnn"))]
    return run, signalled(signal.SIGTERM, "tune", 2, "search", table, "--out", run, *options)


@pytest.fixture
def stopped(stopped_once, tmp_path):
    """A moved copy of a run that was stopped after two of its three generations."""
    return shutil.copytree(stopped_once[0], tmp_path / "moved")


def test_sigterm_prints_the_resume_command(stopped_once):
    run, process = stopped_once
    assert process.status == 130
    assert f"jaxids resume '{run}'" in process.output
    assert "Traceback" not in process.output
    assert len(pd.read_csv(run / "trials.csv")) == 8


def test_resume_refuses_other_data_another_recipe_and_a_second_process(stopped, tmp_path):
    before = (stopped / "trials.csv").read_bytes()
    with pytest.raises(jaxids.InputError, match="has 599 rows, and had 600"):
        jaxids.resume(stopped, data=traffic()[1:])
    with RunFolder(stopped).locked():
        second = in_child(partial(command, "resume", stopped))
    assert (second.status, "in use" in second.output) == (2, True)
    recipe = stopped / "recipe.toml"
    recipe.write_text(recipe.read_text().replace("l2 = 0.0", "l2 = 0.5"))
    with pytest.raises(jaxids.InputError, match=r"training\.l2 from 0\.0 to 0\.5"):
        jaxids.resume(stopped)
    assert (stopped / "trials.csv").read_bytes() == before


def test_resume_survives_moved_data_and_a_damaged_newest_checkpoint(
    stopped, table, unbroken, tmp_path, capsys
):
    newest = max((stopped / "checkpoints" / "tune").glob("[0-9]"))
    for file in newest.rglob("*"):
        if file.is_file():
            file.write_bytes(file.read_bytes()[:5])
    jaxids.resume(stopped, data=shutil.copy(table, tmp_path / "elsewhere.csv"))
    assert f"{newest} is damaged" in capsys.readouterr().err
    assert stored(stopped) == stored(unbroken.folder)


def test_a_finished_run_takes_more_generations_in_another_mode(stopped):
    first = jaxids.resume(stopped).trials
    seconds = jaxids.resume(stopped).summary["seconds"]
    assert jaxids.resume(stopped).summary["seconds"] == seconds
    recipe = stopped / "recipe.toml"
    recipe.write_text(recipe.read_text().replace("[engine]", '[engine]\nmode = "fused"'))
    longer = jaxids.resume(stopped, generations=5, memory="1GB")
    pd.testing.assert_frame_equal(longer.trials[:12], first)
    assert longer.trials.generation.tolist() == sorted([*range(5)] * 4)
    assert longer.summary["stages"]["tune"]["generations"] == 5
    assert longer.summary["engine_mode"] == "fused"


def test_a_final_fit_goes_on_in_another_mode_with_less_memory(stopped, unbroken):
    assert signalled(signal.SIGKILL, "final", 4, "resume", stopped).status == -signal.SIGKILL
    recipe = stopped / "recipe.toml"
    recipe.write_text(recipe.read_text().replace("[engine]", '[engine]\nmode = "fused"'))
    resumed = jaxids.resume(stopped, memory="1MB")
    pd.testing.assert_frame_equal(resumed.trials, unbroken.trials)
    curves = (one.summary["stages"]["final"]["curves"][0] for one in (resumed, unbroken))
    assert next(curves)[:4] == next(curves)[:4]
    assert resumed.summary["engine_mode"] == "fused"
    assert resumed.summary["test"]["accuracy"] > 0.6


def test_new_time_is_not_charged_for_the_time_already_spent(table, tmp_path):
    """The run is also inside its own data folder, and has only one generation so far."""
    shutil.copy(table, tmp_path)
    first = jaxids.search(
        tmp_path,
        recipe="fw-cnn",
        out=tmp_path / "run",
        settings=small("fw-cnn", tune__generations=1),
    )
    folder = RunFolder(first.folder)
    manifest = folder.read_manifest()
    manifest.seconds["tune"] = 1e6
    folder.write_manifest(manifest)
    assert len(jaxids.resume(first.folder, generations=3, budget="1h").trials) == 12


def test_extending_a_selection_leaves_the_network_before_it_alone(table, tmp_path):
    settings = small("mgo-cnn", budget="0.001s")
    first = jaxids.search(table, recipe="mgo-cnn", out=tmp_path / "run", settings=settings)
    trials, final = first.trials, first.summary["stages"]["final"]
    longer = jaxids.resume(first.folder, generations=3)
    assert len(final["curves"][0]) == 1
    assert longer.summary["stages"]["final"] == final
    pd.testing.assert_frame_equal(longer.trials[:4], trials)
    assert len(longer.trials) == 12
