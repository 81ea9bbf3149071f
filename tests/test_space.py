import subprocess
import sys
import tomllib

import jax
import numpy as np
import pytest
import tomli_w

from jaxids.errors import InputError
from jaxids.space import Choice, Fixed, Integer, Real, Space

SPACE = Space(
    {
        "rate": Real(1e-4, 1e-2, log=True),
        "l2": Fixed(1e-4),
        "dropout": Real(0.1, 0.8),
        "layers": Integer(1, 4),
        "batch": Choice((32, 64, 128)),
        "momentum": Choice((0, 0.9)),
        "activation": Choice(("relu", "tanh", "sigmoid")),
        "pool": Fixed(2),
        "update": Fixed("adam"),
    }
)


def test_importing_does_not_load_jax():
    check = "import sys, jaxids.space; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


def test_decodes_the_corners_and_the_centre():
    decoded = jax.jit(SPACE.decode)(np.repeat([[-1], [0], [1]], SPACE.size, axis=1))
    expected = {
        "rate": np.float32([1e-4, 1e-3, 1e-2]),
        "l2": np.float32([1e-4] * 3),
        "dropout": np.float32([0.1, 0.45, 0.8]),
        "layers": np.int32([1, 3, 4]),
        "batch": np.int32([32, 64, 128]),
        "momentum": np.float32([0, 0.9, 0.9]),
        "activation": np.int32([0, 1, 2]),
        "pool": np.int32([2] * 3),
        "update": np.int32([0] * 3),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(decoded[name], values, rtol=1e-5, strict=True)


def test_every_integer_has_an_equal_share_of_the_box():
    positions = (np.arange(700)[:, None] + 0.5) / 350 - 1
    values = Space({"n": Integer(-3, 3)}).decode(positions)["n"]
    assert np.bincount(values + 3).tolist() == [100] * 7


def test_a_space_of_fixed_values_has_no_coordinates():
    space = Space({"pool": Fixed(2)})
    assert space.size == 0
    assert space.decode(np.zeros((2, 3, 0)))["pool"].tolist() == [[2] * 3] * 2
    assert space.encode({}).shape == (0,)


def test_positions_of_another_size_are_refused():
    with pytest.raises(AssertionError, match="shape"):
        SPACE.decode(np.zeros(SPACE.size + 1))


def test_named_values_come_back_from_their_position():
    searched = {"rate": 4e-4, "dropout": 0.12, "layers": 4, "batch": 64, "momentum": 0.9}
    named = SPACE.named(SPACE.decode(SPACE.encode(searched | {"activation": "sigmoid"})))
    assert (named.pop("activation"), named.pop("update")) == ("sigmoid", "adam")
    assert named == pytest.approx(searched | {"l2": 1e-4, "pool": 2}, rel=1e-5)
    assert (named["momentum"], named["l2"], type(named["layers"])) == (0.9, 1e-4, int)


@pytest.mark.parametrize("corner", [-1, 1])
def test_rounding_does_not_carry_a_corner_out_of_its_range(corner):
    named = SPACE.named(SPACE.decode(np.full(SPACE.size, corner)))
    np.testing.assert_allclose(SPACE.encode(named)[:2], corner, atol=1e-6)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"layers": 5}, "outside"),
        ({"batch": 33}, "not one of"),
        ({"layer": 2}, "Did you mean 'layers'"),
    ],
)
def test_encode_refuses_values_outside_the_space(values, message):
    with pytest.raises(InputError, match=message):
        SPACE.encode(SPACE.named(SPACE.decode(np.zeros(SPACE.size))) | values)


def test_encode_needs_every_searched_value():
    with pytest.raises(InputError, match="'rate' has no value"):
        SPACE.encode({})


@pytest.mark.parametrize(
    ("name", "setting", "expected"),
    [
        ("layers", 2, Fixed(2)),
        ("dropout", 0, Fixed(0.0)),
        ("activation", "tanh", Fixed("tanh")),
        ("layers", [2, 8.0], Integer(2, 8)),
        ("dropout", [0, 1], Real(0.0, 1.0)),
        ("rate", [0.01, 1], Real(0.01, 1.0, log=True)),
        ("pool", [2, 4], Integer(2, 4)),
        ("batch", [16, 200], Choice((16, 200))),
        ("layers", [1, 2, 4], Choice((1, 2, 4))),
        ("update", ["adam", "sgd"], Choice(("adam", "sgd"))),
        ("batch", {"low": 16, "high": 200}, Integer(16, 200)),
        ("rate", {"low": 0.1, "high": 1}, Real(0.1, 1.0, log=True)),
        ("rate", {"low": 0, "high": 1, "log": False}, Real(0.0, 1.0)),
        ("dropout", {"choices": [0, 1]}, Choice((0.0, 1.0))),
    ],
)
def test_override_reads_each_form_and_writes_it_back(name, setting, expected):
    space = SPACE.override({name: setting})
    # Their text also tells 1 from 1.0, which decode to different types.
    assert repr(space) == repr(Space({**SPACE.dimensions, name: expected}))
    assert repr(SPACE.override(tomllib.loads(tomli_w.dumps(space.to_settings())))) == repr(space)


@pytest.mark.parametrize(
    ("name", "setting", "message"),
    [
        ("dropuot", 0.1, "Did you mean 'dropout'"),
        ("layers", [4, 1], "empty"),
        ("dropout", [0.5, 0.1], "empty"),
        ("batch", [], "at least one"),
        ("dropout", [0, float("inf")], "finite"),
        ("dropout", float("nan"), "finite"),
        ("layers", [1, 2**40], "finite"),
        ("rate", [0, 1], "above zero"),
        ("layers", 1.5, "whole number"),
        ("batch", [16, 32.5], "whole number"),
        ("layers", "many", "Expected a number"),
        ("layers", True, "Expected a number"),
        ("dropout", ["low", "high"], "Expected a number"),
        ("activation", 1, "Expected a name"),
        ("activation", {"low": 0, "high": 1}, "no range"),
        ("layers", {"low": 1, "high": 8, "log": True}, "no log range"),
        ("rate", {"low": 1, "high": 8, "log": "yes"}, "true or false"),
        ("rate", {"low": 1}, "Cannot read"),
        ("rate", {"low": 1, "high": 2, "step": 1}, "Cannot read"),
    ],
)
def test_override_names_the_dimension_and_the_mistake(name, setting, message):
    with pytest.raises(InputError, match=message) as caught:
        SPACE.override({name: setting})
    assert repr(name) in str(caught.value)


def test_a_space_holds_only_dimensions():
    with pytest.raises(InputError, match="Give a Real"):
        Space({"x": (0, 1)})


def test_spaces_are_equal_by_their_dimensions_in_order():
    assert {SPACE: "found"}[Space(dict(SPACE.dimensions))] == "found"
    assert Space(dict(reversed(list(SPACE.dimensions.items())))) != SPACE
