"""One search by jaxids, and the held-out log-loss of each of its best-so-far candidates."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import jaxids
from jaxids.data.parts import flatten_examples, subsample
from jaxids.models import candidates
from jaxids.population import Schedule
from jaxids.population.devices import find_device
from jaxids.population.scoring import PopulationScorer
from jaxids.recipes.loading import load_recipe
from jaxids.stages.networks import Networks, family_and_space, starts
from jaxids.stages.nominees import configuration_of
from jaxids.stages.pipeline import prepare_data

_METRICS = ("macro_f1", "log_loss")


def search(data: str, seed: int, settings: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        result = jaxids.search(data, recipe="auto", out=folder, seed=seed, settings=settings)
        summary = result.summary
        return {
            "seconds": summary["seconds"]["total"],
            "candidates": len(result.trials),
            **{
                part: {name: summary[part][name] for name in _METRICS}
                for part in ("validation", "test", "baseline")
            },
            "curve": _curve(data, result),
        }


def _curve(data: str, result: jaxids.Result) -> list[tuple[float, float]]:
    """Seconds into `tune`, and the test log-loss of the best finisher by validation until then.

    A search never reads the test rows, so those candidates are trained again here, off the clock.
    """
    summary, trials = result.summary, result.trials.query("stage == 'tune' and status == 'ok'")
    lengths = np.array(summary["stages"]["tune"]["generation_seconds"])
    ends = summary["seconds"]["tune"] - lengths.sum() + lengths.cumsum()
    records = trials[trials.fitness < trials.fitness.cummin().shift(fill_value=np.inf)]
    records = records.drop_duplicates("generation", keep="last")

    recipe = load_recipe(Path(result.folder, "recipe.toml"))
    dataset, (family, _) = prepare_data(recipe, [data], []), family_and_space(recipe)
    networks = Networks(recipe, dataset, find_device(), [(dataset.train, dataset.test)])
    values = candidates.stack(family, [configuration_of(one) for one in records.to_dict("records")])
    options = networks.build_options(recipe.tune)._replace(schedule=Schedule(recipe.tune.epochs))
    rows = networks.epoch_rows(recipe.tune.rows)
    trainer = networks.create_trainer(values, options, rows, len(dataset.test.labels))
    losses = PopulationScorer(trainer).score_population(values).score.loss
    return list(zip(ends[records.generation].tolist(), losses.tolist(), strict=True))


def problem(data: str, seed: int) -> dict[str, Any]:
    """The rows, thresholds, space and starts of `auto`, as plain values for a peer."""
    recipe = load_recipe("auto", {"seed": seed})
    dataset, (_, space) = prepare_data(recipe, [data], []), family_and_space(recipe)
    networks = Networks(recipe, dataset, find_device(), [(dataset.train, dataset.validation)])
    (fold,) = networks.build_folds(
        networks.epoch_rows(recipe.tune.rows), recipe.tune.validation_rows
    )
    validation = subsample(dataset.validation, recipe.tune.validation_rows, seed)
    parts = {"train": dataset.train, "validation": validation, "test": dataset.test}
    return {
        "parts": {
            name: (flatten_examples(one), one.labels, one.weights) for name, one in parts.items()
        },
        "thresholds": fold.fitted,
        "classes": len(dataset.classes),
        "space": space.to_settings(),
        "starts": starts(recipe),
        "epochs": recipe.tune.epochs,
        "epoch_rows": int(fold.epoch_rows),
    }
