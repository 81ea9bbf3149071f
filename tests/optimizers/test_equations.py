"""Every optimizer against its scalar transcription, on the same draws."""

import jax
import numpy as np
import pytest

from jaxids.optimizers import OPTIMIZERS, create, options_of
from tests.optimizers.driving import advance, compiled, shifted_sphere, start
from tests.optimizers.transcriptions import TRANSCRIPTIONS

# An odd number of one-round iterations keeps the count of flames away from a half, and an even
# number of generations cuts the last two-round iteration short.
GENERATIONS = 42
SWARMS = [name for name in OPTIMIZERS if name != "surrogate"]  # which has no paper to transcribe


def awkward(positions):
    """A fitness with ties, both signs and failures."""
    fitness = np.round(shifted_sphere(positions) * 64) / 64 - 0.25
    return np.where(np.sin(40 * positions.sum(axis=1)) > 0.95, np.nan, fitness)


def replay(name, options, seed):
    """Run both versions in step, and return the transcription."""
    optimizer = create(name, options)
    ask, tell = compiled(optimizer)
    state, (first,) = advance(optimizer, start(optimizer, GENERATIONS, seed), 1, awkward)
    plain = TRANSCRIPTIONS[name](first.tolist(), awkward(first).tolist(), GENERATIONS, **options)

    for _ in range(GENERATIONS - 1):
        positions, state, draws = jax.device_get(ask(state))
        expected = plain.ask({name: draw.tolist() for name, draw in draws.items()})
        np.testing.assert_allclose(positions, expected, atol=2e-5)

        # Both are told the float32 points, so that rounding cannot part their rankings.
        fitness = awkward(positions)
        state = tell(state, positions, fitness)
        plain.tell(positions.tolist(), fitness.tolist())
        assert state.positions.tolist() == plain.x
        assert state.fitness.tolist() == plain.f
        assert (state.best_position.tolist(), state.best_fitness) == (plain.g, plain.fg)
        assert state.converged == plain.converged
    return plain


def other_constants(name):
    """Move every constant, each by a different factor, and make the rare events common."""
    defaults = options_of(create(name))
    moved = {
        option: value - 2 if isinstance(value, int) else value * (0.93 - 0.03 * index)
        for index, (option, value) in enumerate(defaults.items())
    }
    common = {"retain_chance": 0.3, "cull_share": 0.3, "stall_tolerance": 0.05, "roller_share": 0.3}
    return moved | {option: common[option] for option in common.keys() & defaults.keys()}


@pytest.mark.parametrize("name", SWARMS)
def test_agrees_at_the_published_constants(name):
    for seed in range(3):
        replay(name, {}, seed)


@pytest.mark.parametrize("name", SWARMS)
def test_agrees_when_every_constant_is_changed(name):
    replay(name, other_constants(name), seed=3)


@pytest.mark.parametrize("name", SWARMS)
def test_defaults_are_the_published_constants(name):
    defaults = options_of(create(name))
    assert defaults == {option: getattr(TRANSCRIPTIONS[name], option) for option in defaults}


def test_the_replays_reach_the_trigger_and_the_stop_of_woa_gwo():
    runs = [replay("woa-gwo", {}, seed) for seed in range(3)]
    assert any(len(run.triggers) > 1 for run in runs)
    assert any(run.converged for run in runs)
