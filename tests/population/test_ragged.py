"""Dense layers that loop over tiles, against plain ones."""

from dataclasses import replace

import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from jaxids.models import FAMILIES
from jaxids.population import Schedule
from tests.population.support import build_trainer, draw, small_space

SIZES = {"filters": [20, 330], "dense1": [100, 700], "dense2": [60, 300], "batch_size": [12, 40]}
SPACE = small_space("cnn", learning_rate=1e-3, **SIZES)
VALUES = draw("cnn", SPACE, 4)


@pytest.fixture(scope="module")
def trainers():
    """A trainer with ragged layers, and one without."""
    options, pair = {"l2": 1e-3, "max_bucket_count": 1, "trial_count": 4}, []
    for family in (FAMILIES["cnn"], replace(FAMILIES["cnn"], ragged_layers=lambda sizes: {})):
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(FAMILIES, "cnn", family)
            pair.append(build_trainer("cnn", SPACE, "cores", Schedule(50), **options))
    assert [one.plan.buckets[0].is_ragged for one in pair] == [True, False]
    return pair


def assert_close(actual, expected):
    assert np.linalg.norm(actual - expected) <= 1e-3 * np.linalg.norm(expected)


def test_ragged_layers_train_as_plain_layers(trainers):
    step_counts, results = np.array([6, 3, 6, 5]), []
    for trainer in trainers:
        trials = trainer.train_trials(trainer.init_trials(VALUES, 6), step_counts, evaluates=True)
        params = [flatten_dict(trainer.extract_params(trials, index)) for index in range(4)]
        moment = trainer.export_state(trials)["1/second_moment/dense2/kernel"]
        results.append((trials.scores.loss, params, np.sqrt(moment.sum())))
    (loss, params, moment), (expected_loss, expected_params, expected_moment) = results
    assert_close(loss, expected_loss)
    assert_close(moment, expected_moment)
    for own, expected in zip(params, expected_params, strict=True):
        for path in (path for path in expected if path[-1] == "kernel"):
            assert_close(own[path], expected[path])


def test_state_moves_between_ragged_and_plain_layers(trainers):
    ragged, plain = trainers
    trials = ragged.train_trials(ragged.init_trials(VALUES, 6), 3)
    exported = ragged.export_state(trials)
    expected = ragged.train_trials(trials, 6, evaluates=True).scores.loss

    def continue_training(trainer, arrays):
        trials = trainer.import_state(trainer.init_trials(VALUES, 6), arrays)
        return trainer.export_state(trials), trainer.train_trials(
            trials, 6, evaluates=True
        ).scores.loss

    padded, loss = continue_training(plain, exported)
    assert_close(loss, expected)
    np.testing.assert_array_equal(continue_training(ragged, padded)[1], expected)
