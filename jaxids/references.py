"""Users' own models, fitnesses and optimizers, which recipes name as `module:Name`."""

import pkgutil
import sys
import warnings
from typing import Any

from jaxids.errors import InputError

# Objects given from Python. A lambda or a notebook's class cannot be found by importing.
_given: dict[str, Any] = {}


def name_of(thing: Any, defined_with: Any = None) -> str:
    """Name `thing` for `find`, by a variable that holds it: in its own module if it can be."""
    home = (defined_with or thing).__module__
    names = (
        f"{module}:{name}"
        for module in (home, *sys.modules.copy())
        for name, one in getattr(sys.modules.get(module), "__dict__", {}).copy().items()
        if one is thing
    )
    reference = next(names, None)
    if reference is None and defined_with:
        warnings.warn(
            "No module has this model as a variable, so only this process can use the detector. "
            "Assign jaxids.model(...) to a name at the top level of a module.",
            stacklevel=2,
        )
    reference = reference or f"{home}:unnamed{id(thing)}"
    _given[reference] = thing
    return reference


def find(kind: str, reference: str) -> Any:
    """The object behind `module:Name`. This runs the module's code."""
    if reference in _given:
        return _given[reference]
    try:
        return pkgutil.resolve_name(reference)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot load the {kind} {reference!r}: {error}. Check the name and PYTHONPATH."
        ) from None
