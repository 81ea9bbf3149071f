"""A small problem, and small spaces in which every hyper-parameter varies."""

import contextlib

import jax
import numpy as np
import pytest

from jaxids.data.parts import Part
from jaxids.models import candidates, family_named
from jaxids.models.family import Layout
from jaxids.population import Schedule, TrainerOptions, create_trainer
from jaxids.population.data import build_training_data
from jaxids.population.devices import find_device
from jaxids.population.fitness import MEASURES, Fitness
from jaxids.population.scoring import PopulationScorer

MODES = [pytest.param("fused", marks=pytest.mark.gpu), "cores"]
LAYOUT = Layout(length=7, channels=3, classes=3)
_RECURRENT = {"layers": [1, 2], "units": [3, 9], "batch_size": [12, 32]}
_DENSE = {"filters": [2, 7], "dense1": [4, 11], "dense2": [3, 9], "batch_size": [12, 32]}
SMALL = {
    "cnn": _DENSE,
    "cnn2": _DENSE,
    "cnn-lstm": {"filters": [2, 7], **_RECURRENT},
    "lstm": _RECURRENT,
    "mlp": {"dense1": [4, 11], "dense2": [3, 9], "batch_size": [12, 32]},
    "step-mlp": {
        "steps": [0, 5, 12],
        "dense1": [4, 7, 11],
        "dense2": [3, 9],
        "batch_size": [12, 32],
    },
    "tcn": {"blocks": [1, 3], "channels": [3, 8], "batch_size": [12, 32]},
}


def part(count, seed, layout=LAYOUT):
    random = np.random.default_rng(seed)
    labels = random.integers(layout.classes, size=count).astype(np.int32)
    centres = np.random.default_rng(0).normal(
        size=(layout.classes, layout.length * layout.channels)
    )
    rows = (0.5 * centres[labels] + random.normal(size=centres[labels].shape)).astype(np.float32)
    return Part(rows, np.arange(count, dtype=np.int32)[:, None], labels, np.ones(count, np.float32))


def build_data(train, validation, model="mlp", seed=0):
    fit = family_named(model).fit
    fitted = fit and fit(train.rows, train.labels, seed)
    return build_training_data(train, validation, LAYOUT.classes, seed, fitted=fitted)


def small_space(model, **settings):
    return family_named(model).space.override(SMALL[model] | settings)


def draw(model, space, count, seed=0):
    positions = np.random.default_rng(seed).uniform(-1, 1, (count, space.size))
    values = jax.device_get(candidates.decode(family_named(model), space, positions))
    return {name: column.copy() for name, column in values.items()}


def build_device(mode, memory=None, **rates):
    """Return this machine's device in `mode`, with some of its `rates` replaced."""
    device = find_device(mode, memory)
    return device._replace(rates=device.rates._replace(**rates))


def build_trainer(model, space, mode, schedule=None, *, folds=None, device=None, **options):
    defaults = {"layout": LAYOUT, "trial_count": 12, "precision": "float32"}
    options = TrainerOptions(
        device=device or build_device(mode),
        schedule=schedule or Schedule(),
        fitness=Fitness(MEASURES["log-loss"]),
        **defaults | options,
    )
    folds = folds or [build_data(part(200, 1), part(300, 2), model)]
    return create_trainer(family_named(model), space, folds, options)


def score_population(trainer, values):
    return PopulationScorer(trainer).score_population(values).score


@contextlib.contextmanager
def record_events(suffix):
    """Yield a list that gains the name of each JAX monitoring event that ends with `suffix`."""
    events = []

    def listen(event, *_, **details):
        if event.endswith(suffix):
            events.append(details.get("fun_name", event))

    jax.monitoring.register_event_listener(listen)
    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield events
    finally:
        jax.monitoring.unregister_event_listener(listen)
        jax.monitoring.unregister_event_duration_listener(listen)
