"""Successive halving, early stopping, pauses and out-of-memory errors."""

import json

import jax
import numpy as np
import pytest

from jaxids.errors import InputError
from jaxids.models import FAMILIES
from jaxids.models.candidates import take
from jaxids.population import Results, Schedule, Trainer, executor, scoring
from jaxids.population.data import count_epoch_steps
from jaxids.population.data_sharding import split_into_shards
from jaxids.population.fitness import DIVERGED, Score
from jaxids.population.fitting import Fitting
from jaxids.population.scoring import PopulationScorer
from jaxids.population.stopping import EarlyStopping, EpochHalving
from jaxids.population.successive_halving import penalize_stopped_trials
from tests.population.support import (
    MODES,
    build_data,
    build_device,
    build_trainer,
    draw,
    part,
    score_population,
    small_space,
)

SPACE = small_space("mlp")
VALUES = draw("mlp", SPACE, 18)
OUT_OF_MEMORY_ERRORS = [
    jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Failed to allocate 8 bytes"),
    jax.errors.JaxRuntimeError("INTERNAL: Error dispatching computation: Out of memory allocating"),
    ValueError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8 bytes."),
    jax.errors.JaxRuntimeError("INTERNAL: CUDA_ERROR_OUT_OF_MEMORY"),
    MemoryError(),
]


def build_scorer(mode, epochs=9, **options):
    schedule = Schedule(epochs, uses_halving=True)
    return PopulationScorer(
        build_trainer("mlp", SPACE, mode, schedule, trial_count=18, max_bucket_count=1, **options)
    )


def build_fitting(mode="cores"):
    parts = split_into_shards(part(600, 1), max_bytes=20_000, seed=0)
    shards = [lambda one=one: build_data(one(), part(300, 2)) for one in parts]
    values = take(VALUES, range(3))
    trainer = build_trainer(
        "mlp", values, mode, Schedule(3, 2), folds=[shards[0]()], max_bucket_count=1
    )
    return Fitting(trainer, shards, values, np.zeros(3, int), 0.5, EpochHalving(3))


def run_fitting(fitting):
    while fitting.training_indices:
        fitting.train_epoch()
        fitting.export_state()
    return fitting.get_best_params(0)


def enable_pauses(monkeypatch):
    """Pause after every segment, and make those brief."""
    monkeypatch.setattr(scoring, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(executor, "SEGMENT_SECONDS", 5e-3)


def record_checkpoints(owner):
    checkpoints = []

    def save():
        arrays, notes = owner.export_state()
        checkpoints.append((jax.tree.map(np.array, arrays), json.loads(json.dumps(notes))))

    owner.on_pause = save
    return checkpoints


def inject_error(monkeypatch, error, should_fail):
    """Raise `error` after a call has consumed its state, as a failed allocation may."""
    train_trials = Trainer.train_trials

    def train_and_fail(trainer, trials, *arguments, **options):
        trained = train_trials(trainer, trials, *arguments, **options)
        if should_fail(trainer, trained):
            raise error
        return trained

    monkeypatch.setattr(Trainer, "train_trials", train_and_fail)


@pytest.mark.parametrize("mode", MODES)
def test_halving_stops_the_worst_and_continues_the_rest_from_their_weights(mode, monkeypatch):
    after_one_epoch = build_scorer(mode, epochs=1).score_population(VALUES).score.fitness
    scorer, step_totals = build_scorer(mode), []
    expected = scorer.score_population(VALUES).score.fitness
    train_trials = scorer.trainer.train_trials

    def count_steps(trials, *arguments, **options):
        trained = train_trials(trials, *arguments, **options)
        step_totals.append(np.sum(trained.step_counts - trials.step_counts))
        return trained

    monkeypatch.setattr(scorer.trainer, "train_trials", count_steps)
    score, trained = scorer.score_population(VALUES, uses_halving=True)
    assert [np.isclose(trained, rung).sum() for rung in (1 / 9, 1 / 3, 1)] == [12, 4, 2]
    assert set(np.flatnonzero(trained > 0.2)) == set(after_one_epoch.argsort()[:6])
    np.testing.assert_allclose(score.fitness[trained == 1], expected[trained == 1], atol=1e-4)
    assert sum(step_totals) == round(9 * scorer.trainer.count_epoch_steps(VALUES) @ trained)


def test_halving_of_diverged_trials_ends_with_no_score():
    values = {**VALUES, "learning_rate": np.full(18, np.nan, np.float32)}
    score, trained = build_scorer("cores").score_population(values, uses_halving=True)
    assert np.isnan(score.fitness).all()
    assert (trained == 1).all()


def test_population_beyond_the_memory_is_halved_in_groups():
    scorer = build_scorer("fused", device=build_device("fused", memory=300_000))
    trained = scorer.score_population(VALUES, uses_halving=True).trained
    assert (trained.reshape(2, 9) == 1).sum(axis=1).tolist() == [1, 1]


def test_stopped_trial_ranks_below_any_that_passed_more_rungs():
    fitness = np.array([1e6, 0.2, -50, 0.1, 0.0, -1e4, np.nan])
    trained = np.array([1, 1, 1 / 3, 0.333, 1 / 9, 0.111, 1])
    penalized = penalize_stopped_trials(Results(DIVERGED._replace(fitness=fitness), trained))
    assert penalized.argsort().tolist() == [1, 0, 2, 3, 5, 4, 6]


def test_trial_that_stops_early_reports_its_best_epoch():
    space = small_space("mlp", learning_rate=0.05, dropout=0.0)
    values, folds = draw("mlp", space, 4), [build_data(part(40, 1), part(300, 2))]
    trainer = build_trainer("mlp", space, "fused", Schedule(12, patience=1), folds=folds)
    trials, losses = trainer.init_trials(values, 1), []
    for epoch in range(1, 13):
        trials = trainer.train_trials(
            trials, epoch * trainer.count_epoch_steps(values), evaluates=True
        )
        losses.append(trials.scores.loss)
    first_rise = (np.diff(losses, axis=0, append=np.inf) >= 0).argmax(axis=0)
    assert first_rise.min() < 11
    expected = np.array(losses)[first_rise, range(4)]
    np.testing.assert_allclose(score_population(trainer, values).loss, expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("patience", "losses", "best_epoch", "is_stopped"),
    [
        (2, [3, 1, 2], 1, False),
        (2, [3, 1, 2, 1], 1, True),
        (0, [3, 1, 2], 2, False),
        (0, [1, 3, np.nan], 1, True),
    ],
)
def test_early_stopping(patience, losses, best_epoch, is_stopped):
    stopping = EarlyStopping.create(())
    for epoch, loss in enumerate(losses):
        stopping = stopping.update(Score(epoch, loss, 0, 0, 0), np.True_, patience)
    assert (stopping.best.fitness, stopping.is_stopped) == (best_epoch, is_stopped)


@pytest.mark.parametrize(
    ("epochs", "expected"), [(2, [0, 1, 2, 3, 4]), (3, [1, 2, 4]), (6, [1, 4])]
)
def test_epoch_halving_promotes_the_better_half_and_the_exempt(epochs, expected):
    curves = [[np.nan], [5, 4, 3, 2, 1, 1], [2, 2, 2, 2, 2, 2], [4, 4, 4], [9, 9, 9, 9, 9, 9]]
    histories = [[DIVERGED._replace(loss=loss) for loss in curve[:epochs]] for curve in curves]
    assert EpochHalving(keep_count=1, exempt=[4]).get_promoted(histories) == expected


@pytest.mark.parametrize("mode", ["fused", "cores"])
def test_generation_resumes_exactly_from_any_pause(mode, monkeypatch):
    expected = build_scorer(mode).score_population(VALUES, uses_halving=True)
    enable_pauses(monkeypatch)
    checkpoints = record_checkpoints(scorer := build_scorer(mode))
    np.testing.assert_equal(scorer.score_population(VALUES, uses_halving=True), expected)
    assert {notes["milestone_index"] for _, notes in checkpoints} == {0, 1, 2}
    middle = checkpoints[len(checkpoints) // 2]
    for checkpoint in (checkpoints[2], middle, checkpoints[-1]):
        later = record_checkpoints(scorer := build_scorer(mode))
        scorer.import_state(*checkpoint)
        np.testing.assert_equal(scorer.score_population(VALUES, uses_halving=True), expected)
        assert len(later) < len(checkpoints)

    scorer = build_scorer({"fused": "cores", "cores": "fused"}[mode])
    scorer.import_state(*middle)
    moved = scorer.score_population(VALUES, uses_halving=True)
    np.testing.assert_allclose(moved.score.fitness, expected.score.fitness, atol=1e-3)


def test_shards_hold_every_row_within_the_limit():
    train = part(600, 1)
    parts = split_into_shards(train, max_bytes=20_000, seed=0)
    assert len(parts) == 3
    assert sum(column.nbytes for column in parts[0]()) <= 20_000
    assert {row.tobytes() for one in parts for row in one().rows} == set(map(bytes, train.rows))


@pytest.mark.parametrize("mode", ["fused", "cores"])
def test_sharded_fit_resumes_exactly_from_any_pause(mode, monkeypatch):
    enable_pauses(monkeypatch)
    checkpoints = record_checkpoints(fitting := build_fitting(mode))
    expected = run_fitting(fitting)
    assert len(fitting.histories[0]) == 3
    assert checkpoints[-1][1]["targets"][0][0] == 9 * count_epoch_steps(
        200, VALUES["batch_size"][0]
    )
    for checkpoint in checkpoints[1::3]:
        resumed = build_fitting(mode)
        resumed.import_state(*checkpoint)
        np.testing.assert_equal(run_fitting(resumed), expected)


@pytest.mark.parametrize("error", OUT_OF_MEMORY_ERRORS, ids=repr)
def test_out_of_memory_reduces_the_trial_batch_size_and_is_remembered(error, monkeypatch):
    def get_size(trainer):
        return trainer.plan.buckets[0].trial_batch_size

    unlimited, limited, resumed = (build_scorer("fused") for _ in range(3))
    expected = unlimited.score_population(VALUES).score.fitness
    assert get_size(unlimited.trainer) > 3
    inject_error(monkeypatch, error, lambda trainer, _: get_size(trainer) > 3)
    np.testing.assert_allclose(limited.score_population(VALUES).score.fitness, expected, atol=1e-3)
    resumed.import_state(*limited.export_state())
    assert get_size(resumed.trainer) <= 3


def test_fit_recovers_from_out_of_memory_in_a_later_epoch(monkeypatch):
    expected, fitting = run_fitting(build_fitting("fused")), build_fitting("fused")
    first_plan = fitting.trainer.plan
    inject_error(
        monkeypatch,
        OUT_OF_MEMORY_ERRORS[2],
        lambda trainer, _: fitting.epoch == 1 and trainer.plan is first_plan,
    )
    actual = run_fitting(fitting)
    assert fitting.trainer.plan is not first_plan
    np.testing.assert_allclose(actual["output"]["kernel"], expected["output"]["kernel"], atol=1e-4)


@pytest.mark.parametrize(
    ("error", "expected_type", "message"),
    [
        (OUT_OF_MEMORY_ERRORS[0], InputError, "ran out of memory for a single network"),
        (jax.errors.JaxRuntimeError("INTERNAL: a fault"), jax.errors.JaxRuntimeError, "a fault"),
    ],
)
def test_unrecoverable_error_is_reported(error, expected_type, message, monkeypatch):
    inject_error(monkeypatch, error, lambda *_: True)
    with pytest.raises(expected_type, match=message):
        build_scorer("cores").score_population(VALUES)


def test_out_of_memory_with_unlike_networks_replans_instead_of_refusing():
    values = take(draw("cnn", FAMILIES["cnn"].space, 1), [0, 0])
    values["filters"][:], values["dense1"][:] = (500, 60), (300, 1000)
    trainer = build_trainer("cnn", values, "fused", Schedule(1000))
    assert len(trainer.plan.buckets) == 2
    trainer.reduce_batch_size(MemoryError())
    assert len(trainer.plan.assign_buckets(values)) == 2


@pytest.mark.parametrize(
    ("epochs", "expected"), [(1, [0]), (3, [1 / 9, 0, 0]), (4, [1 / 9, 1 / 3, 0, 0])]
)
def test_each_epoch_decides_at_most_one_rung_and_the_last_none(epochs, expected):
    assert [one.rung for one in Schedule(epochs, 1, uses_halving=True).milestones] == expected


def test_fused_fit_shrinks_its_trial_batch_after_halving_and_resumes_exactly():
    def build():
        values, data = take(VALUES, [0] * 4), build_data(part(200, 1), part(300, 2))
        device = build_device("fused", compile_seconds=1e-6)
        trainer = build_trainer("mlp", values, "fused", Schedule(8, 8), folds=[data], device=device)
        return Fitting(trainer, [lambda: data], values, np.arange(4), 1.0, EpochHalving(1))

    fitting, resumed, sizes, checkpoints = build(), build(), [], []
    while fitting.training_indices:
        sizes.append(fitting.trainer.plan.buckets[0].trial_batch_size)
        checkpoints.append(fitting.export_state())
        fitting.train_epoch()
    assert sizes == [4, 4, 4, 2, 2, 2, 1, 1]
    resumed.import_state(*checkpoints[4])
    while resumed.training_indices:
        resumed.train_epoch()
    (index,) = fitting.scored_indices
    np.testing.assert_equal(resumed.get_best_params(index), fitting.get_best_params(index))
