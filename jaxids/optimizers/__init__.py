"""Swarm optimizers as pure `init`, `ask` and `tell` functions over the box [-1, 1]^D."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jaxids import references
from jaxids.errors import InputError, unknown_name
from jaxids.optimizers import (
    apso,
    apso_woa,
    dbo,
    fa,
    fox,
    go,
    gwo,
    gwo_rfo,
    mfo,
    mgo,
    pso,
    random_search,
    rfo,
    rsa,
    surrogate,
    tso,
    woa,
    woa_gwo,
)
from jaxids.optimizers.base import Optimizer, Proposal, State

__all__ = ["OPTIMIZERS", "Optimizer", "Proposal", "State", "create", "options_of"]

OPTIMIZERS: Mapping[str, type[Optimizer]] = {
    "random": random_search.RandomSearch,
    "gwo": gwo.GreyWolf,
    "woa": woa.Whale,
    "rfo": rfo.RedFox,
    "gwo-rfo": gwo_rfo.GreyWolfRedFox,
    "woa-gwo": woa_gwo.WhaleGreyWolf,
    "go": go.Growth,
    "mgo": mgo.ModifiedGrowth,
    "fa": fa.Firefly,
    "fox": fox.Fox,
    "dbo": dbo.DungBeetle,
    "pso": pso.ParticleSwarm,
    "apso": apso.AdaptiveParticleSwarm,
    "apso-woa": apso_woa.AdaptiveParticleWhale,
    "mfo": mfo.MothFlame,
    "tso": tso.TransientSearch,
    "rsa": rsa.ReptileSearch,
    "surrogate": surrogate.SurrogateScreen,
}


def create(
    name: str, options: Mapping[str, Any] | None = None, *, for_masks: bool = False
) -> Optimizer:
    """Build an optimizer from its name in `OPTIMIZERS`, or from `module:Name` for your own.

    `options` replaces constants. `for_masks` starts from the algorithm's defaults for a search of
    feature masks, which turns `fa` into the binary firefly.
    """
    algorithm = _find(name)
    options = {**(algorithm.mask_defaults if for_masks else {}), **(options or {})}
    known = [constant.name for constant in dataclasses.fields(algorithm)]
    for option in options:
        if not known:
            raise InputError(f"The optimizer {name!r} has no options. Remove {option!r}.")
        if option not in known:
            raise unknown_name(f"{name} option", option, known)
    return algorithm(**options)


def options_of(optimizer: Optimizer) -> dict[str, Any]:
    """Every constant of `optimizer`, in the form that `create` takes."""
    return dataclasses.asdict(optimizer)


def _find(name: str) -> type[Optimizer]:
    if name in OPTIMIZERS:
        return OPTIMIZERS[name]
    if ":" not in name:
        raise unknown_name("optimizer", name, OPTIMIZERS)
    found = references.find("optimizer", name)
    if not (isinstance(found, type) and issubclass(found, Optimizer)):
        raise InputError(f"{name!r} is not a subclass of jaxids.optimizers.Optimizer.")
    return found
