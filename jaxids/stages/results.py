"""Score the test rows, once, and write the detector and the results."""

import importlib.metadata
import platform
import time
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxids.analysis.baseline import boosted_tree_probabilities
from jaxids.analysis.metrics import classification_metrics
from jaxids.data.parts import subsample
from jaxids.data.selection import narrowed, with_columns
from jaxids.detector.detector import Detector
from jaxids.detector.member import ROWS_AT_ONCE, Member, own_rows
from jaxids.detector.neighbours import Neighbours
from jaxids.detector.network import TrainedNetwork
from jaxids.detector.storage import save_detector
from jaxids.detector.temperature import tempered
from jaxids.files import read_versioned, replacing, write_versioned
from jaxids.population.fitness import tally_probabilities
from jaxids.stages.calibration import calibrated
from jaxids.stages.importance import affordable_sample, feature_importance
from jaxids.stages.networks import fitness_of
from jaxids.stages.run import Run

# For each second of a budget: this keeps the trees to about a tenth of it.
_BASELINE_ROWS = 1000
# The trees' work grows with classes times columns. Beyond this many, they get fewer rows.
_BASELINE_CELLS = 1200
_LIBRARIES = ("jaxids", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "scikit-learn")
_HEADLINE = ("accuracy", "macro_f1")


def baseline_answers(run: Run) -> tuple[np.ndarray, int]:
    """Boosted trees' probabilities for the test rows, and the rows they were fitted on.

    They are fitted first, so that a budget knows what they cost, and scored only at the end.
    """
    if checkpoint := run.load("baseline"):
        return checkpoint.arrays["test"], checkpoint.notes["rows"]
    dataset, seed = run.dataset, run.recipe.seed
    count = len(dataset.train.labels)
    cells = len(dataset.classes) * len(dataset.encoder.names)
    rate = _BASELINE_ROWS * min(1, _BASELINE_CELLS / cells)
    rows = run.affordable_rows(min(count, run.recipe.baseline_rows or count), rate)
    run.reporter.say(f"baseline: fitting boosted trees on {rows:,} rows")
    train = subsample(dataset.train, rows, seed)
    answers = boosted_tree_probabilities(
        own_rows(train),
        train.labels,
        train.weights,
        own_rows(dataset.test),
        len(dataset.classes),
        seed,
    )
    run.save("baseline", {"test": answers}, rows=rows)
    return answers, rows


def write_results(run: Run, baseline: np.ndarray, baseline_rows: int) -> None:
    """Store the run's detector, unless an extension has made a worse one than it had before."""
    dataset, draft, validation = run.dataset, run.draft, run.validation
    preprocessing, columns = narrowed(dataset.preprocessing, draft.columns)
    detector = Detector(preprocessing, columns, draft.members, draft.weights, dataset.benign)
    vote = detector.vote([member.probabilities(validation) for member in draft.members])
    detector = calibrated(detector, run.recipe, validation.labels, vote)
    validated = tempered(vote, detector.temperature)
    standing = _standing(run, validated, validation.labels)

    result = _better_stored_result(run, standing)
    if result is None:
        # Killed from here on, the run has no result that describes another detector.
        run.folder.result.unlink(missing_ok=True)
        result = _store(run, detector, validated) | {"validation_score": standing}
        names = (dataset.classes, dataset.benign, dataset.unseen_classes)
        trees = classification_metrics(dataset.test.labels, baseline, *names)
        result["baseline"] = {"training_rows": baseline_rows, **trees}
    run.folder.write_trials(run.trials)
    write_versioned(run.folder.result, result | _circumstances(run))


def _standing(run: Run, answers: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """The search's own measure of `answers`, and the loss that breaks a tie."""
    fitness = fitness_of(run.recipe.tune, run.dataset)
    score = jax.jit(lambda *scored: fitness.score(tally_probabilities(*scored)))(answers, labels)
    return {"fitness": float(score.fitness), "loss": float(score.loss)}


def _better_stored_result(run: Run, standing: dict[str, float]) -> dict[str, Any] | None:
    """The result from before an extension, brought up to date, if its detector validates better."""
    if not (run.folder.result.exists() and run.folder.detector.exists()):
        return None
    stored = read_versioned(run.folder.result)
    earlier = stored.get("validation_score", standing)
    if (standing["fitness"], standing["loss"]) <= (earlier["fitness"], earlier["loss"]):
        return None
    # The search did go on. The other stages' summaries describe the detector, so they stay.
    if stage := run.recipe.extendable_stage:
        searched = run.draft.summaries[stage]
        stored["stages"][stage] |= {key: searched[key] for key in ("generations", "candidates")}
    return stored | {"rejected_extension": standing}


def _store(run: Run, detector: Detector, validated: np.ndarray) -> dict[str, Any]:
    """Write the detector and its answers on the test rows, and describe it."""
    dataset, draft, validation = run.dataset, run.draft, run.validation
    test, unseen = with_columns(dataset.test, draft.columns), dataset.unseen_classes

    def headline(answers: np.ndarray) -> dict[str, float]:
        scores = classification_metrics(test.labels, answers, dataset.classes, None, unseen)
        return {name: scores[name] for name in _HEADLINE}

    started = time.monotonic()
    by_member = [member.probabilities(test) for member in draft.members]
    seconds_a_row = (time.monotonic() - started) / max(len(test.labels), ROWS_AT_ONCE)
    answers = detector.vote(by_member)
    sample = affordable_sample(validation, len(detector.features), seconds_a_row, run.recipe)

    save_detector(detector, run.folder.detector)
    origin = dataset.test_origin().assign(label=np.array([*dataset.classes, *unseen])[test.labels])
    with replacing(run.folder.test_predictions) as path:
        pd.concat([origin, detector.answers(answers)], axis=1).to_parquet(path)
    return {
        "data": dataset.name,
        "synthetic": dataset.synthetic,
        "protocol": run.recipe.protocol,
        "features": detector.features,
        "classes": dataset.classes,
        "notes": dataset.notes,
        "model": next(filter(None, map(_model, draft.members)), draft.members[0].kind),
        "best": draft.configurations[0],
        "temperature": detector.temperature,
        "max_fpr": run.recipe.max_fpr,
        "threshold": detector.threshold,
        "test": detector.metrics(test.labels, answers, unseen),
        "validation": detector.metrics(validation.labels, validated, unseen),
        "members": [
            {"kind": member.kind, "model": _model(member), "weight": weight, "test": headline(own)}
            for member, weight, own in zip(draft.members, draft.weights, by_member, strict=True)
        ],
        "rivals": {name: headline(one.probabilities(test)) for name, one in draft.rivals.items()},
        "importance": feature_importance(detector, sample, run.recipe.seed) if run.extras else {},
        "importance_rows": len(sample.labels),
        "stages": draft.summaries,
    }


def _model(member: Member) -> str | None:
    network = member.network if isinstance(member, Neighbours) else member
    return network.model if isinstance(network, TrainedNetwork) else None


def _circumstances(run: Run) -> dict[str, Any]:
    seconds = dict.fromkeys(("select", "tune", "final", "ensemble"), 0.0) | run.clock.seconds()
    return {
        "device": run.device.name,
        "engine_mode": run.device.mode,
        "versions": {
            "python": platform.python_version(),
            **{name: importlib.metadata.version(name) for name in _LIBRARIES},
        },
        "seconds": {"total": sum(seconds.values()), **seconds},
    }
