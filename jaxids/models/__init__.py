"""Flax model families on shared masked layers. They know nothing of search."""

from collections.abc import Sequence

from jaxids import references
from jaxids.errors import InputError, unknown_name
from jaxids.models import cnn, cnn2, cnn_lstm, lstm, mlp, step_mlp, tcn
from jaxids.models.family import Family
from jaxids.models.mixture import mixture

FAMILIES = {
    "cnn": cnn.FAMILY,
    "cnn2": cnn2.FAMILY,
    "cnn-lstm": cnn_lstm.FAMILY,
    "lstm": lstm.FAMILY,
    "mlp": mlp.FAMILY,
    "step-mlp": step_mlp.FAMILY,
    "tcn": tcn.FAMILY,
}


def family_named(name: str | Sequence[str]) -> Family:
    """A built-in family, the user's `module:Name`, or the mixture of several."""
    if not isinstance(name, str):
        return mixture(tuple((one, family_named(one)) for one in name))
    if name in FAMILIES:
        return FAMILIES[name]
    if ":" not in name:
        raise unknown_name("model", name, FAMILIES)
    found = references.find("model", name)
    if not isinstance(found, Family):
        raise InputError(
            f"{name!r} is not a model. Name the result of jaxids.model(module, space)."
        )
    return found
