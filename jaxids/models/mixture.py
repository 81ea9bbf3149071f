"""Several families in one search. A candidate's `model` decides which other values apply."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import flax.linen as nn
from jax import Array

from jaxids.errors import InputError, unknown_name
from jaxids.models.family import (
    TRAINING_VALUES,
    Column,
    Configuration,
    Context,
    Family,
    Layout,
    Shape,
    Values,
    Work,
)
from jaxids.models.layers import Network
from jaxids.space import Choice, Space


@dataclass(frozen=True, eq=False)
class Mixture(Family):
    """In its space, training values are shared, and the others have a prefix: `tcn_blocks`.

    Its layout is always `[window, features]`, which each member arranges in its own way.
    """

    members: Mapping[str, Family] = field(default_factory=dict)

    def spread(self, configuration: Configuration) -> Configuration:
        own = dict(configuration)
        model = str(own.pop("model", self.untuned["model"]))
        if model not in self.members:
            raise unknown_name("model", model, self.members)
        return {**self.untuned, "model": model, **_prefixed(model, own)}

    def gather(self, named: Configuration) -> Configuration:
        model = str(named["model"])
        names = (*self.members[model].space.dimensions, *(n for n in TRAINING_VALUES if n in named))
        return {"model": model, **{name: named[_key(model, name)] for name in names}}


def member_layout(member: Family, layout: Layout) -> Layout:
    return member.layout(layout.length, layout.channels, 1, layout.classes)


@functools.cache
def mixture(members: tuple[tuple[str, Family], ...]) -> Mixture:
    """Join named families. The first gives the window, the untuned choice and shared ranges."""
    families = dict(members)
    if sum(family.fit is not None for family in families.values()) > 1:
        raise InputError("tune.model may list only one family that fits a table before training.")

    def joined(part: str) -> dict[str, Any]:
        whole: dict[str, Any] = {}
        for model, family in members:
            own = family.space.dimensions if part == "space" else getattr(family, part)
            for name, one in _prefixed(model, own).items():
                whole.setdefault(name, one)
        return whole

    def each(values: Values) -> Iterator[tuple[str, Family, Values, Column]]:
        for code, (model, family) in enumerate(members):
            yield model, family, _own(model, values), values["model"] == code

    def sizes(values: Values, layout: Layout) -> dict[str, Column]:
        # Another model's sizes are 0, so that they never decide a shape.
        return {"model": values["model"]} | {
            _key(model, name): size * is_chosen
            for model, family, own, is_chosen in each(values)
            for name, size in family.sizes(own, member_layout(family, layout)).items()
        }

    def work(size: Values, layout: Layout) -> Work:
        parts = (
            [part * is_chosen for part in family.work(own, member_layout(family, layout))]
            for _, family, own, is_chosen in each(size)
        )
        return Work(*map(sum, zip(*parts, strict=True)))

    class Chosen(Network):
        @nn.compact
        def __call__(self, inputs: Array, context: Context) -> tuple[Array, Array]:
            model, family = members[self.shape["model"]]
            layout = member_layout(family, Layout(inputs.shape[1], inputs.shape[2], self.classes))
            network = family.network(Shape(_own(model, self.shape)), self.classes)
            nn.share_scope(self, network)  # so that the weights are those of the member alone
            context = context._replace(values=_own(model, context.values))
            return network(inputs.reshape(len(inputs), *layout[:2]), context)

    if any(family.structural for family in families.values()):
        raise InputError("A model with structural values must be searched alone.")
    return Mixture(
        network=Chosen,
        space=Space({"model": Choice(tuple(families)), **joined("space")}),
        untuned={"model": members[0][0], **joined("untuned")},
        sizes=sizes,
        work=work,
        window=members[0][1].window,
        recurrent=True,
        least=joined("least"),
        most=joined("most"),
        structural=("model",),
        fit=next((family.fit for family in families.values() if family.fit), None),
        members=families,
    )


def _key(model: str, name: str) -> str:
    return name if name in TRAINING_VALUES else f"{model}_{name}"


def _prefixed(model: str, own: Mapping[str, Any]) -> dict[str, Any]:
    return {_key(model, name): value for name, value in own.items()}


def _own(model: str, named: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(f"{model}_"): value for name, value in named.items()}
