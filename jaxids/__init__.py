"""Swarm search over whole populations of intrusion-detection networks."""

import importlib
from typing import TYPE_CHECKING, Any

from jaxids.errors import InputError

if TYPE_CHECKING:
    from jaxids.api import Result, load, resume, search
    from jaxids.estimator import SwarmSearchClassifier
    from jaxids.evaluator import Evaluator
    from jaxids.minimizing import minimize
    from jaxids.models.custom import model
    from jaxids.study import run_study

__all__ = [
    "Evaluator",
    "InputError",
    "Result",
    "SwarmSearchClassifier",
    "load",
    "minimize",
    "model",
    "resume",
    "run_study",
    "search",
]

_MODULES = {
    "Evaluator": "evaluator",
    "SwarmSearchClassifier": "estimator",
    "minimize": "minimizing",
    "model": "models.custom",
    "run_study": "study",
}


def __getattr__(name: str) -> Any:
    # Late, so that the command line answers before JAX has loaded.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"jaxids.{_MODULES.get(name, 'api')}"), name)
