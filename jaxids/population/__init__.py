"""Train populations of networks. `create_trainer` is the entry point; see docs/engine.md."""

from jaxids.population.factory import TrainerOptions, create_trainer, plan_search
from jaxids.population.successive_halving import Results, Schedule
from jaxids.population.trainer import Trainer
from jaxids.population.trials import Trials

__all__ = [
    "Results",
    "Schedule",
    "Trainer",
    "TrainerOptions",
    "Trials",
    "create_trainer",
    "plan_search",
]
