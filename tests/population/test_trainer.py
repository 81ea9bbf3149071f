"""The trainer's interface."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest

from jaxids.models.candidates import take
from jaxids.population import Schedule
from tests.population.support import (
    MODES,
    build_device,
    build_trainer,
    draw,
    score_population,
    small_space,
)

SPACE = small_space("mlp")
VALUES = draw("mlp", SPACE, 12)


@pytest.mark.parametrize("model", ["cnn", "lstm"])
def test_modes_give_the_same_scores(model):
    space = small_space(model)
    fused, cores = (
        score_population(build_trainer(model, space, mode, Schedule(2)), draw(model, space, 12))
        for mode in ("fused", "cores")
    )
    assert np.ptp(cores.fitness) > 0.05
    np.testing.assert_allclose(fused.fitness, cores.fitness, atol=2e-3)


@pytest.mark.parametrize("model", ["cnn", "lstm"])
@pytest.mark.parametrize("mode", MODES)
def test_diverged_trial_scores_nan_and_leaves_its_neighbours_unchanged(model, mode):
    space = small_space(model)
    values, trainer = draw(model, space, 12), build_trainer(model, space, mode, Schedule(2))
    expected = score_population(trainer, values).fitness
    index = int(expected.argmin())
    values["learning_rate"][index], expected[index] = np.nan, np.nan
    np.testing.assert_array_equal(score_population(trainer, values).fitness, expected)


@pytest.mark.parametrize("precision", ["float32", "tf32"])
@pytest.mark.parametrize("mode", MODES)
def test_finished_trial_keeps_its_weights_and_moments_while_neighbours_train(mode, precision):
    trainer = build_trainer("mlp", SPACE, mode, precision=precision)
    trials = trainer.train_trials(trainer.init_trials(VALUES, 9), 3)
    before = trainer.export_state(trials)
    after = trainer.export_state(trainer.train_trials(trials, [3] + [9] * 11))
    own = [name for name in before if name.startswith("0/")]
    assert any("second_moment" in name for name in own)
    np.testing.assert_equal([after[name] for name in own], [before[name] for name in own])
    assert not np.array_equal(after["1/weights/output/bias"], before["1/weights/output/bias"])


@pytest.mark.parametrize("mode", MODES)
def test_selected_trials_continue_from_their_weights(mode):
    device = build_device(mode, memory=1_200_000)
    trainer, indices = build_trainer("mlp", SPACE, mode, device=device), [7, 2, 7, 11, 0]
    assert trainer.plan.buckets[0].trial_batch_size < 6
    expected = trainer.train_trials(trainer.init_trials(VALUES, 9), 9, evaluates=True).scores.loss
    trials = trainer.select_trials(trainer.train_trials(trainer.init_trials(VALUES, 9), 4), indices)
    trials = trainer.train_trials(trials, 9, evaluates=True)
    np.testing.assert_allclose(trials.scores.loss, expected[indices], atol=1e-5)


@pytest.mark.parametrize("mode", MODES)
def test_seeds_decide_the_initial_weights(mode):
    trainer = build_trainer("mlp", SPACE, mode)
    trials = trainer.init_trials(take(VALUES, [0, 0, 0]), 1, seeds=np.array([0, 1, 0]))
    first, second, third = trainer.evaluate_trials(trials).scores.loss
    assert first == pytest.approx(third, abs=1e-6) != second


def test_feature_mask_hides_columns_from_its_own_trial_only():
    values = take(draw("mlp", small_space("mlp", learning_rate=0.01, dropout=0.0), 1), [0, 0])
    values["feature_mask"] = np.array([[True] * 21, [True] + [False] * 20])
    score = score_population(build_trainer("mlp", values, "fused", Schedule(10)), values)
    assert score.accuracy[0] > 0.7 > 0.55 > score.accuracy[1]


def test_configuration_outside_the_space_is_refused():
    with pytest.raises(ValueError, match="outside the space"):
        build_trainer("mlp", SPACE, "cores").init_trials(
            {**VALUES, "dense1": 99 * VALUES["dense1"]}, 1
        )


def test_estimate_grows_with_steps_and_trials():
    trainer = build_trainer("mlp", SPACE, "cores")
    short, long = (trainer.estimate_seconds(VALUES, steps) for steps in (1000, 10_000))
    assert 8 < long / short < 10
    assert trainer.estimate_seconds(take(VALUES, range(4)), 1000) < short / 2


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["tf32", "bfloat16"])
@pytest.mark.parametrize("model", ["cnn", "lstm", "tcn"])
def test_lower_precision_rounds_moments_and_keeps_float32_weights(model, precision):
    space, results = small_space(model), {}
    for name in ("float32", precision):
        trainer = build_trainer(model, space, "fused", Schedule(2), precision=name)
        trials = trainer.train_trials(
            trainer.init_trials(draw(model, space, 12), 20), 20, evaluates=True
        )
        results[name] = trials.scores.loss
    np.testing.assert_allclose(results[precision], results["float32"], atol=0.02)
    for name, array in trainer.export_state(trials).items():
        if name.endswith("output/kernel"):
            is_rounded = np.array_equal(array, array.astype(jax.numpy.bfloat16))
            assert is_rounded == ("moment" in name)


def test_bfloat16_second_moment_decays_at_adams_rate():
    values = take(draw("mlp", small_space("mlp", dropout=0.0), 1), [0])
    values |= {"learning_rate": np.zeros(1, np.float32), "feature_mask": np.ones((1, 21), bool)}
    trainer = build_trainer("mlp", values, "cores", precision="tf32")
    name = "0/second_moment/dense1/kernel"
    trials = trainer.train_trials(trainer.init_trials(values, 1), 20)
    before = trainer.export_state(trials)[name]
    # With every input masked, the first layer's gradient is zero.
    trials = trials._replace(values={**trials.values, "feature_mask": np.zeros((1, 21), bool)})
    after = trainer.export_state(trainer.train_trials(trials, 1020))[name]
    np.testing.assert_allclose(after, before * 0.999**1000, rtol=0.1)
    assert before.any()


ON_THREE_DEVICES = """
import jax, numpy as np
from jaxids.population import Schedule
from jaxids.population.scoring import PopulationScorer
from tests.population.test_trainer import SPACE, VALUES, build_device, build_trainer

device, results = build_device("fused"), []
for workers in (device.workers[:1], device.workers):
    limited = device._replace(workers=workers)
    trainer = build_trainer("mlp", SPACE, "fused", Schedule(9), device=limited)
    results.append(PopulationScorer(trainer).score_population(VALUES, uses_halving=True))
np.testing.assert_allclose(results[0].score, results[1].score, atol=5e-3)
trials = trainer.train_trials(trainer.init_trials(VALUES, 50), 50)
used = {batch.state.step.device for batch in trials.batches}
assert len(used) == len(jax.devices()) == 3, used
"""


def test_every_local_device_trains_a_share():
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3"}
    subprocess.run(
        [sys.executable, "-c", ON_THREE_DEVICES], env=environment, check=True, timeout=300
    )
