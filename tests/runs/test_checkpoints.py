import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor

import chex
import jax
import numpy as np
import pandas as pd
import pytest

from jaxids import InputError
from jaxids.optimizers import OPTIMIZERS, create
from jaxids.runs.checkpoints import Checkpoints
from jaxids.runs.folder import RunFolder


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_optimizers_state_and_the_notes_come_back_exactly(name, tmp_path):
    state = create(name).init(jax.random.key(0), 4, 1, 5)
    notes = {"trials": [{"fitness": 0.1 + 0.2, "loss": None}]}
    Checkpoints(tmp_path).save(state, notes)
    latest = Checkpoints(tmp_path).latest()
    assert latest.notes == notes
    chex.assert_trees_all_equal(latest.restore(state), state, strict=True)


def save_steps(folder, steps, lineage=None):
    checkpoints = Checkpoints(folder)
    for step in steps:
        checkpoints.save({"x": np.full(999, step)}, {"step": step}, [step, "é\n"], lineage)


def steps_in(folder):
    latest = Checkpoints(folder).latest()
    assert latest.arrays["x"][500] == latest.notes["step"] == latest.records[-2]
    return latest.records[::2]


def flip_a_bit(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 1
    path.write_bytes(content)


def test_records_gather_over_processes_and_old_checkpoints_are_pruned(tmp_path):
    save_steps(tmp_path, range(3))
    with (tmp_path / "records.jsonl").open("a") as log:
        log.write('{"cut short by a ki')
    assert steps_in(tmp_path) == [0, 1, 2]
    save_steps(tmp_path, [3, 4])
    assert steps_in(tmp_path) == [0, 1, 2, 3, 4]
    assert {path.name for path in tmp_path.iterdir()} == {"3", "4", "records.jsonl"}


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: flip_a_bit(folder / "2/state/archive.npz", 4000),
        lambda folder: flip_a_bit(folder / "2/state/archive.npz", 200),
        lambda folder: flip_a_bit(folder / "records.jsonl", -3),
        lambda folder: (folder / "2/state/archive.npz").write_bytes(b""),
        lambda folder: shutil.rmtree(folder / "2/state"),
    ],
    ids=["array", "notes", "records", "emptied", "deleted"],
)
def test_damage_falls_back_to_the_last_good_checkpoint_which_is_then_kept(damage, tmp_path):
    save_steps(tmp_path, range(3))
    damage(tmp_path)
    assert steps_in(tmp_path) == [0, 1]
    save_steps(tmp_path, [7])
    assert steps_in(tmp_path) == [0, 1, 7]
    shutil.rmtree(tmp_path / "3")
    assert steps_in(tmp_path) == [0, 1]


@pytest.mark.parametrize("steps", [1, 5])
def test_with_no_good_checkpoint_only_a_stage_just_begun_is_repeated_unasked(steps, tmp_path):
    save_steps(tmp_path, range(steps))
    flip_a_bit(tmp_path / "records.jsonl", 0)
    if steps > 1:
        with pytest.raises(InputError, match="delete it to repeat the stage"):
            Checkpoints(tmp_path).latest()
    else:
        assert Checkpoints(tmp_path).latest() is None
        save_steps(tmp_path, [7])
        assert steps_in(tmp_path) == [7]


def test_a_new_lineage_starts_the_records_afresh(tmp_path):
    save_steps(tmp_path, range(3), lineage=["old"])
    save_steps(tmp_path, [7], lineage=["new"])
    assert steps_in(tmp_path) == [7]
    assert len(list(tmp_path.iterdir())) == 2


def test_threads_save_at_once(tmp_path):
    folders = [tmp_path / name for name in "abc"]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(save_steps, folders, [range(4)] * 3))
    assert [steps_in(folder) for folder in folders] == [[0, 1, 2, 3]] * 3


def test_trials_are_appended_and_equal_a_file_written_at_once(tmp_path):
    folder, trials, files = RunFolder(tmp_path), {}, []
    for stage, row in [
        ("select", {"mask": "=x", "fitness": -0.5}),
        ("tune", {"units": 3}),
        ("tune", {"units": 4}),
        ("tune", {"filters": 5}),
        ("tune", {"units": 6}),
        ("ensemble", {"fitness": 1}),
        ("tune", {"units": 7}),
    ]:
        trials.setdefault(stage, []).append(row)
        folder.write_trials(trials)
        files.append(folder.trials.stat().st_ino)
    appended = [before == after for before, after in itertools.pairwise(files)]
    assert appended == [False, True, False, True, True, False]
    written, table = folder.trials.read_bytes(), pd.read_csv(folder.trials)
    assert (table["mask"][0], table.fitness[0], table.filters[3]) == ("'=x", -0.5, 5)
    assert table.units.dropna().tolist() == [3, 4, 6, 7]

    folder.trials.write_bytes(written[:-4])
    folder.write_trials(trials)
    assert folder.trials.read_bytes() == written
