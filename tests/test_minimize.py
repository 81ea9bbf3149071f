import doctest
import math

import jax.numpy as jnp
import numpy as np
import pytest

from jaxids import minimizing, space
from jaxids.errors import InputError
from jaxids.minimizing import minimize
from jaxids.optimizers import base, create
from jaxids.space import Choice, Fixed, Integer, Real

LINE = {"x": Real(-5, 5)}


@pytest.mark.parametrize("module", [minimizing, space, base])
def test_the_examples_in_the_docstrings_hold(module):
    results = doctest.testmod(module)
    assert results.attempted and not results.failed


def test_traces_the_function_once_and_finds_a_mixed_optimum():
    traces = []

    def function(values):
        traces.append(values)
        misfit = (jnp.log10(values["rate"]) + 3.5) ** 2 + abs(values["layers"] - values["goal"])
        return misfit + jnp.array([1, 0, 2])[values["activation"]]

    dimensions = {
        "rate": Real(1e-5, 1, log=True),
        "layers": Integer(1, 8),
        "goal": Fixed(7),
        "activation": Choice(("relu", "tanh", "sigmoid")),
    }
    found = minimize(function, dimensions, "apso", population=20, generations=60)

    rate = pytest.approx(10**-3.5, rel=0.01)
    assert found.values == {"rate": rate, "layers": 7, "goal": 7, "activation": "tanh"}
    assert len(traces) == 1
    assert (found.evaluations, found.history[-1]) == (1200, found.fitness)
    assert (np.diff(found.history) <= 0).all() and found.history[0] > found.fitness


def test_a_python_function_gets_plain_values():
    calls = []

    def function(values):
        calls.append(values)
        return {"sin": math.sin, "exp": math.exp}[values["curve"]](values["x"])

    dimensions = LINE | {"curve": Choice(("exp", "sin"))}
    found = minimize(function, dimensions, population=10, generations=20, jit=False)
    assert found.values["curve"] == "sin"
    assert found.fitness == pytest.approx(-1, abs=1e-3)
    assert len(calls) == found.evaluations == 200


def test_both_modes_make_the_same_search_and_the_seed_changes_it():
    def history(**settings):
        return minimize(lambda v: abs(v["x"] - 3), LINE, "pso", generations=8, **settings).history

    compiled = history(seed=1)
    np.testing.assert_allclose(history(seed=1, jit=False), compiled, atol=1e-5)
    assert history(seed=2)[0] != compiled[0]


@pytest.mark.parametrize("jit", [True, False])
def test_stops_when_the_optimizer_has_converged(jit):
    found = minimize(lambda values: 1.0, LINE, create("woa-gwo", {"stall_patience": 3}), jit=jit)
    assert (len(found.history), found.evaluations) == (7, 7 * 30)


def test_a_function_that_is_never_finite_has_no_finite_minimum():
    assert minimize(lambda values: jnp.nan, LINE, "random", generations=2).fitness == math.inf


@pytest.mark.parametrize(
    ("function", "settings", "message"),
    [
        (lambda v: math.sin(v["x"]), {}, "jit=False"),
        (lambda v: jnp.ones(2), {}, r"not shape \(2,\)"),
        (lambda v: None, {"jit": False}, "not None"),
        (lambda v: v["x"], {"generations": 0}, "at least one generation"),
        (lambda v: v["x"], {"population": 3}, "at least 4"),
    ],
)
def test_mistakes_are_named(function, settings, message):
    with pytest.raises(InputError, match=message):
        minimize(function, LINE, **settings)
