"""The `final` stage: retrain the best configurations on every training row, and keep the best."""

import bisect
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jaxids.detector.network import TrainedNetwork
from jaxids.errors import InputError
from jaxids.models import candidates
from jaxids.models.family import Configuration
from jaxids.models.mixture import Mixture, member_layout
from jaxids.population import Schedule, TrainerOptions, create_trainer
from jaxids.population.fitness import Score
from jaxids.population.fitting import Fitting
from jaxids.population.stopping import FIRST_RUNG_EPOCHS, EpochHalving
from jaxids.recipes.durations import format_duration
from jaxids.recipes.schema import FinalSettings, TuneSettings
from jaxids.stages.budget import Estimate
from jaxids.stages.networks import Networks, family_and_space
from jaxids.stages.run import Run
from jaxids.stages.searching import finite_or_none

# Under a budget, challengers get only the time that leaves each full-length network this many.
_ENOUGH_EPOCHS = 20
# Each epoch is scored on at most this many, or scoring could crowd out training.
_VALIDATION_ROWS = 50_000
# A schedule that must end by the deadline aims this far into the time that is left.
_AIM = 0.95


class NetworkCounts(NamedTuple):
    """How many networks train to the end, and how many more challenge them."""

    network_count: int
    challengers: int


def final(run: Run) -> None:
    """With `final.enabled = false` the networks are trained only as candidates were."""
    deadline, checkpoint = run.deadline("final"), run.load("final")
    counts = (
        NetworkCounts(*checkpoint.notes["entry"])
        if checkpoint
        else _choose_network_counts(run, deadline)
    )
    configurations = _list_configurations(run, counts)
    fitting = _create_fitting(run, configurations, counts.network_count)
    out_of_time, saved_at = False, time.monotonic()
    if checkpoint:
        fitting.import_state(checkpoint.get_arrays("fitting"), checkpoint.notes["fitting"])
        out_of_time = checkpoint.notes["closed"] == run.opening("final")
    if fitting.training_indices and not out_of_time:
        fitting.trainer.start_compiling()

    def save() -> None:
        nonlocal saved_at
        arrays, notes = fitting.export_state()
        closed = run.opening("final") if out_of_time else None
        run.save("final", {"fitting": arrays}, entry=counts, fitting=notes, closed=closed)
        saved_at = time.monotonic()

    fitting.on_pause = save
    epochs, anneals = _get_settings(run).epochs, "anneal" in configurations[0]
    expected = (
        _get_slowdown(run) * fitting.trainer.plan.generation_seconds * fitting.shard_count / epochs
    )
    while fitting.training_indices and not out_of_time:
        started, epochs_left = time.monotonic(), epochs - fitting.epoch
        # A falling learning rate must reach its end, so its epochs shrink where others are cut off.
        share = (
            np.clip(_AIM * (deadline - started) / epochs_left / expected, 1e-4, 1) if anneals else 1
        )
        fitting.train_epoch(deadline, share)
        epoch_seconds = time.monotonic() - started
        if fitting.epoch > 1:  # the first compiles, so it is no guide to the others
            expected = epoch_seconds / share
        out_of_time = (
            time.monotonic() + (0 if anneals or fitting.epoch == 1 else epoch_seconds) > deadline
        )
        is_over = out_of_time or not fitting.training_indices
        if is_over or time.monotonic() - saved_at >= run.checkpoint_seconds:
            save()
        _report_progress(run, fitting, epochs, epoch_seconds, out_of_time)
    _keep_best_networks(run, fitting, configurations, counts.network_count)


def create_final_estimator(run: Run) -> Callable[[Sequence[Configuration]], Estimate]:
    """Return a function that estimates the stage for some configurations, if none stops early."""
    networks, options, rows = _describe_training(run)
    family, _ = family_and_space(run.recipe)
    return lambda configurations: networks.estimate_search(
        candidates.stack(family, configurations), options, rows, _VALIDATION_ROWS
    )


def _describe_training(run: Run) -> tuple[Networks, TrainerOptions, int]:
    """Return the stage's data, its trainer's options and the rows in an epoch."""
    recipe, settings = run.recipe, _get_settings(run)
    networks = Networks(recipe, run.dataset, run.device, [(run.train, run.validation)])
    options = networks.build_options(recipe.tune)
    options = options._replace(
        schedule=Schedule(settings.epochs, settings.patience),
        fitness=options.fitness._replace(size_weight=0.0),
        max_seconds=recipe.get_stage_budget("final"),
    )
    return networks, options, networks.epoch_rows(1.0 if recipe.final.enabled else recipe.tune.rows)


def _get_settings(run: Run) -> FinalSettings | TuneSettings:
    return run.recipe.final if run.recipe.final.enabled else run.recipe.tune


def _get_slowdown(run: Run) -> float:
    return run.draft.summaries.get("tune", {}).get("pace", 1.0)


def _list_configurations(run: Run, counts: NetworkCounts) -> list[Configuration]:
    """Too few winners repeat."""
    winners = run.draft.configurations
    repeated = (winners[index % len(winners)] for index in range(counts.network_count))
    return [*repeated, *run.draft.challengers[: counts.challengers]]


def _choose_network_counts(run: Run, deadline: float) -> NetworkCounts:
    recipe, seconds = run.recipe, deadline - time.monotonic()
    estimate_final = create_final_estimator(run)

    def estimate_seconds(network_count: int) -> float:
        estimate = estimate_final(_list_configurations(run, NetworkCounts(network_count, 0)))
        return estimate.first + (_get_slowdown(run) - 1) * estimate.later

    network_count = recipe.networks
    if recipe.ensemble.is_greedy:
        fewest = min(network_count, len(run.device.workers))
        network_count = max(
            fewest, bisect.bisect(range(1, network_count + 1), seconds, key=estimate_seconds)
        )
    if not (recipe.final.enabled and run.draft.challengers):
        return NetworkCounts(network_count, 0)
    # Enough networks to fill the device, so that the estimate is of one more among them.
    count = network_count + len(run.draft.challengers)
    spare_epochs = seconds / (estimate_seconds(count) / count / recipe.final.epochs)
    spare_epochs -= (network_count + 1) * min(recipe.final.epochs, _ENOUGH_EPOCHS)
    # Each rung costs a challenger half of the first on average, and there are about three.
    challengers = np.clip(1 + spare_epochs / (2 * FIRST_RUNG_EPOCHS), 0, len(run.draft.challengers))
    return NetworkCounts(network_count, int(challengers))


def _create_fitting(
    run: Run, configurations: Sequence[Configuration], network_count: int
) -> Fitting:
    recipe, count = run.recipe, len(configurations)
    family, space = family_and_space(recipe)
    values = candidates.stack(family, configurations)
    # Each network has its own seed, or near-copies would vote alike.
    seeds = np.pad(np.arange(network_count), (0, count - network_count))
    # The untuned network runs to the end, so that searching never gives a worse one.
    untuned = candidates.untuned(family, space)
    halving = EpochHalving(
        network_count, [n for n in range(network_count, count) if configurations[n] == untuned]
    )
    decay = recipe.final.decay if recipe.final.enabled and "anneal" not in values else 1.0
    networks, options, rows = _describe_training(run)
    shards = networks.list_shards(rows, _VALIDATION_ROWS)
    options = options._replace(generation_count=len(shards))
    trainer = create_trainer(family, values, [shards[0]()], options)
    return Fitting(trainer, shards, values, seeds, decay, halving)


def _keep_best_networks(
    run: Run, fitting: Fitting, configurations: list[Configuration], network_count: int
) -> None:
    recipe, draft = run.recipe, run.draft
    stoppings = fitting.stoppings
    kept = sorted(fitting.scored_indices, key=lambda index: stoppings[index].best.fitness)[
        :network_count
    ]
    if not kept or (len(kept) < network_count and recipe.ensemble.weights):
        raise InputError(
            "The final training diverged, so there is no detector. The likely cause is too high "
            "a learning rate: lower tune.space.learning_rate."
        )
    draft.configurations = [configurations[network] for network in kept]
    draft.members = [
        _build_member(run, fitting, configurations[network], network) for network in kept
    ]
    draft.weights = [1 / len(kept)] * len(kept)
    best_epochs = [
        max(len(history) - int(stopping.stale_count), min(len(history), 1))
        for history, stopping in zip(fitting.histories, stoppings, strict=True)
    ]
    draft.lineage.append([kept, best_epochs])
    draft.summaries["final"] = {
        "configurations": configurations,
        "kept": kept,
        "best_epochs": best_epochs,
        "curves": [
            [dict(zip(Score._fields, map(finite_or_none, epoch), strict=True)) for epoch in history]
            for history in fitting.histories
        ],
    }


def _build_member(
    run: Run, fitting: Fitting, configuration: Configuration, network: int
) -> TrainedNetwork:
    family = fitting.trainer.spec.family
    layout = fitting.trainer.layout
    values = dict(configuration)
    model = str(values.pop("model", run.recipe.tune.model))
    if isinstance(family, Mixture):
        layout = member_layout(family.members[model], layout)
    return TrainedNetwork(model, values, list(layout), fitting.get_best_params(network))


def _report_progress(
    run: Run, fitting: Fitting, epochs: int, seconds_each: float, out_of_time: bool
) -> None:
    scores = (stopping.best for stopping in fitting.stoppings)
    best = min(scores, key=lambda score: np.nan_to_num(score.loss, nan=np.inf))
    left = format_duration(min((epochs - fitting.epoch) * seconds_each, run.clock.left()))
    outlook = ", out of time" if out_of_time else f", at most {left} left"
    training_count = len(fitting.training_indices)
    run.reporter.update(
        f"final: epoch {fitting.epoch}/{epochs}, best validation loss {best.loss:.4f} "
        f"(accuracy {best.accuracy:.2%})"
        + (f", {training_count} networks training" if training_count > 1 else "")
        + (outlook if training_count else ""),
        is_last=out_of_time or not training_count,
    )
