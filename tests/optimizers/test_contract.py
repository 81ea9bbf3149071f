"""What every optimizer promises, whatever its equations."""

import tomllib
from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tomli_w

from jaxids.errors import InputError
from jaxids.optimizers import OPTIMIZERS, create, options_of
from tests.optimizers.driving import DIMENSIONS, SLOTS, advance, compiled, shifted_sphere, start

ORIGIN_BOUND = {"woa", "tso", "rsa"}  # here no better than random search, once shifted


@pytest.fixture(params=OPTIMIZERS)
def name(request):
    return request.param


@pytest.fixture
def optimizer(name):
    return create(name)


def generation(optimizer, state):
    positions, state = optimizer.ask(state)
    return optimizer.tell(state, positions, jnp.sum((positions - 0.3) ** 2, axis=1))


def test_the_first_round_is_the_same_uniform_sample_for_all(optimizer):
    _, asked = advance(optimizer, start(optimizer, 9), 1)
    np.testing.assert_array_equal(asked[0], start(create("random"), 9).positions)
    assert asked.min() < -0.8 and asked.max() > 0.8


def test_stays_in_the_box_when_the_optimum_is_outside(optimizer):
    _, asked = advance(optimizer, start(optimizer, 30), 40, lambda x: -x.sum(axis=1))
    assert np.abs(asked).max() <= 1


def test_keeps_the_best_finite_point_ever_told(optimizer):
    def failing(positions):
        fitness = shifted_sphere(positions)
        fitness[..., :3] = [np.nan, np.inf, -np.inf]
        return fitness

    state, asked = advance(optimizer, start(optimizer, 20), 20, failing)
    survivors = asked[:, 3:].reshape(-1, DIMENSIONS)
    np.testing.assert_array_equal(
        state.best_position, survivors[shifted_sphere(survivors).argmin()]
    )
    assert state.best_fitness == shifted_sphere(survivors).min()
    assert state.generation == 20


def test_recovers_from_rounds_in_which_everything_failed(optimizer):
    state, asked = advance(optimizer, start(optimizer, 12), 6, lambda x: np.full(SLOTS, np.nan))
    assert state.best_fitness == np.inf
    assert np.abs(asked).max() <= 1
    assert not any(np.isnan(leaf).any() for leaf in jax.tree.leaves(state))

    state, asked = advance(optimizer, state, 6)
    assert state.best_fitness == shifted_sphere(asked).min()


def test_the_seed_decides_the_search(optimizer):
    first, again, other = (advance(optimizer, start(optimizer, 6, s), 6)[1] for s in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first[-1], other[-1])


def test_goes_on_exactly_from_a_copy_on_the_host(optimizer):
    unbroken, _ = advance(optimizer, start(optimizer, 9), 9)
    halfway, _ = advance(optimizer, start(optimizer, 9), 4)
    resumed, _ = advance(optimizer, jax.tree.map(np.array, halfway), 5)
    chex.assert_trees_all_equal(resumed, unbroken)


def test_the_plan_can_be_replaced_between_rounds(optimizer):
    state, _ = advance(optimizer, start(optimizer, 1000), 1)
    _, replanned = advance(optimizer, state._replace(generations=jnp.int32(9)), 8)
    np.testing.assert_array_equal(replanned, advance(optimizer, start(optimizer, 9), 9)[1][1:])


@pytest.mark.parametrize(("slots", "dimensions"), [(4, 0), (5, 1)])
@pytest.mark.parametrize("x64", [False, True])
def test_a_round_leaves_every_shape_and_type_as_it_was(optimizer, slots, dimensions, x64):
    def types(state):
        return [(leaf.shape, leaf.dtype, leaf.weak_type) for leaf in jax.tree.leaves(state)]

    with jax.enable_x64(x64):
        before = jax.eval_shape(lambda: optimizer.init(jax.random.key(0), slots, dimensions, 9))
        assert types(jax.eval_shape(partial(generation, optimizer), before)) == types(before)


def test_a_round_never_waits_for_the_host(optimizer):
    program = str(jax.make_jaxpr(partial(generation, optimizer))(start(optimizer, 9)))
    assert not any(word in program for word in ("callback", "cond[", "while["))


def test_runs_under_scan_and_vmap_as_it_does_step_by_step(optimizer):
    def step(state, fitness):
        positions, state = optimizer.ask(state)
        return optimizer.tell(state, positions, fitness), positions

    fitness = np.random.default_rng(0).random((5, SLOTS), np.float32)
    states = [start(optimizer, 5, seed) for seed in range(2)]
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *states)
    _, together = jax.jit(jax.vmap(lambda state: jax.lax.scan(step, state, fitness)))(stacked)
    for state, asked in zip(states, together, strict=True):
        rows = iter(fitness)
        _, alone = advance(optimizer, state, 5, lambda _, rows=rows: next(rows))
        np.testing.assert_allclose(asked, alone, atol=1e-4)


def median_best(optimizer, function):
    ends = [advance(optimizer, start(optimizer, 80, seed), 80, function)[0] for seed in range(5)]
    return np.median([state.best_fitness for state in ends])


@pytest.mark.parametrize("name", sorted(OPTIMIZERS.keys() - ORIGIN_BOUND - {"random"}))
def test_beats_random_search_on_a_shifted_function(optimizer):
    assert (
        median_best(optimizer, shifted_sphere) < median_best(create("random"), shifted_sphere) / 2
    )


@pytest.mark.parametrize("name", sorted(ORIGIN_BOUND))
def test_the_origin_bound_succeed_only_at_the_origin(optimizer):
    assert median_best(optimizer, lambda x: (x**2).sum(axis=1)) < 1e-10
    assert median_best(optimizer, shifted_sphere) > 1e-3


def test_options_survive_toml_and_equal_optimizers_hash_alike(name, optimizer):
    again = create(name, tomllib.loads(tomli_w.dumps(options_of(optimizer))))
    assert {optimizer: "found"}[again] == "found"
    assert sum(optimizer == create(other) for other in OPTIMIZERS) == 1


def test_refuses_too_small_a_population(name, optimizer):
    with pytest.raises(InputError, match="too small"):
        optimizer.init(
            jax.random.key(0), 0 if name in ("random", "surrogate") else 3, DIMENSIONS, 9
        )


def test_refuses_fitness_of_the_wrong_shape(optimizer):
    state = start(optimizer, 9)
    with pytest.raises(AssertionError, match="shape"):
        compiled(optimizer)[1](state, state.positions, np.zeros((SLOTS, 1), np.float32))
