from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import pytest

from jaxids.errors import InputError
from jaxids.optimizers import Optimizer, Proposal, create, options_of
from jaxids.optimizers.constants import constant
from tests.optimizers.driving import SLOTS, advance, start


@dataclass(frozen=True)
class Erratic(Optimizer):
    """A user's own optimizer, whose steps are not all finite."""

    step: float = constant(0.1)

    def draw_shapes(self, slots, dimensions):
        return {}

    def propose(self, state, draws):
        steps = jnp.array([jnp.nan, jnp.inf, -jnp.inf, self.step])
        return Proposal(state.positions + steps, forced=True, memory=None)


def test_loads_an_optimizer_from_a_module():
    assert create(f"{__name__}:Erratic", {"step": 3}) == Erratic(3.0)


def test_a_coordinate_that_is_not_finite_keeps_its_value_and_others_are_clipped():
    optimizer = Erratic(step=3)
    _, (first, second) = advance(optimizer, start(optimizer, 2), 2)
    np.testing.assert_array_equal(second[:, :3], first[:, :3])
    np.testing.assert_array_equal(second[:, 3], np.ones(SLOTS))


def test_options_take_the_type_of_their_default():
    options = options_of(create("go", {"elite": 3.0, "reflect_chance": 1}))
    assert (repr(options["elite"]), repr(options["reflect_chance"])) == ("3", "1.0")


def test_a_patience_of_zero_turns_the_stall_stop_off():
    for patience, converged in ((10, True), (0, False)):
        optimizer = create("woa-gwo", {"stall_patience": patience})
        state, _ = advance(optimizer, start(optimizer, 21), 21, lambda x: np.ones(SLOTS))
        assert state.converged == converged


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("gwo_rfo", {}, "Did you mean 'gwo-rfo'"),
        ("woa", {"spiral_chanse": 0.3}, "Did you mean 'spiral_chance'"),
        ("random", {"reach": 1}, "has no options"),
        ("woa", {"spiral_chance": 1.5}, "'spiral_chance' must be a number from 0 to 1"),
        ("gwo", {"reach": "2"}, "'reach' must be a number"),
        ("gwo", {"reach": True}, "'reach' must be a number"),
        ("gwo", {"reach": float("nan")}, "'reach' must be a number"),
        ("gwo", {"reach": float("inf")}, "'reach' must be a number"),
        ("go", {"elite": 2.5}, "whole number of at least 2"),
        ("dbo", {"roller_share": 0.9}, "sum to at most 1"),
        ("woa-gwo", {"alpha_weight": 0, "beta_weight": 0, "delta_weight": 0}, "above zero"),
        ("jaxids.absent:Mine", {}, "Cannot load"),
        ("jaxids.errors:Absent", {}, "Cannot load"),
        ("jaxids.errors:InputError", {}, "not a subclass"),
    ],
)
def test_mistakes_are_named(name, options, message):
    with pytest.raises(InputError, match=message):
        create(name, options)
