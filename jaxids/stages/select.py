"""The `select` stage: choose among the encoded inputs, or among a network's learned features."""

import functools
import time
from collections.abc import Callable

import jax
import numpy as np

from jaxids.data.parts import Part, subsample
from jaxids.data.selection import source_of_columns
from jaxids.detector.member import own_rows
from jaxids.detector.neighbours import Neighbours
from jaxids.detector.network import TrainedNetwork
from jaxids.errors import InputError
from jaxids.models import candidates, family_named
from jaxids.models.family import Values
from jaxids.optimizers import State
from jaxids.population import Schedule, TrainerOptions
from jaxids.population.fitness import Score
from jaxids.runs.trials import Trial
from jaxids.stages.budget import Estimate, Size
from jaxids.stages.information_gain import information_gains
from jaxids.stages.mask_scores import KnnScorer, MaskScorer, NetworkScorer, Sample, attach_masks
from jaxids.stages.networks import Networks, fitness_of
from jaxids.stages.run import Run
from jaxids.stages.searching import Search, as_trials

# A generation of masks can take less time than its checkpoint would.
_CHECKPOINT_SECONDS = 5.0
_EMPTY = {**dict.fromkeys(Score._fields), "status": "empty", "fitness": 1.0, "accuracy": 0.0}
# Each scored row is compared with every remembered one, so a budget bounds their product.
_KNN_PAIRS_PER_BUDGET_SECOND = 3e7

Features = Callable[[Part], np.ndarray]


def select(run: Run) -> None:
    settings, draft = run.recipe.select, run.draft
    if settings.features == "learned":
        _classify_by_learned_features(run)
        return
    names = run.dataset.encoder.names
    if settings.method == "information-gain":
        mask = _informative_columns(run)
    else:
        mask = _search_masks(run, own_rows, len(names))
    draft.columns = np.flatnonzero(mask).tolist()
    draft.lineage.append(draft.columns)
    draft.summaries["select"]["columns"] = [names[column] for column in draft.columns]
    run.reporter.say(f"select: kept {mask.sum()} of {len(names)} encoded columns")


def _informative_columns(run: Run) -> np.ndarray:
    settings, encoder, train = run.recipe.select, run.dataset.encoder, run.train
    gains = information_gains(encoder, own_rows(train), train.labels, settings.bins)
    if gains.max() < settings.min_gain:
        raise InputError(
            f"No feature gains select.min_gain = {settings.min_gain} bits; the best gains "
            f"{gains.max():.2g}. Lower it, or check that the label is the right column."
        )
    run.draft.summaries["select"] = {"gains": dict(zip(encoder.features, gains, strict=True))}
    return (gains >= settings.min_gain)[source_of_columns(encoder)]


def _classify_by_learned_features(run: Run) -> None:
    """Put KNN on the best network's selected features in that network's place."""
    draft, dataset, network = run.draft, run.dataset, run.draft.members[0]
    assert isinstance(network, TrainedNetwork)
    scored = len(dataset.validation.labels) + len(dataset.test.labels)
    rows = run.affordable_rows(len(dataset.train.labels), _KNN_PAIRS_PER_BUDGET_SECOND / scored)
    train = subsample(run.train, rows, run.recipe.seed)
    points = network.learned_features(train)

    def knn(mask: np.ndarray) -> Neighbours:
        counts = (run.recipe.select.neighbours, len(dataset.classes))
        return Neighbours(network, mask, points[:, mask], train.labels, *counts)

    mask = _search_masks(run, network.learned_features, points.shape[1])
    draft.members[0] = knn(mask)
    draft.rivals |= {"network alone": network, "knn on all features": knn(np.ones_like(mask))}
    draft.lineage.append(mask.tolist())
    draft.summaries["select"] |= {"learned": np.flatnonzero(mask).tolist(), "knn_rows": rows}
    run.reporter.say(f"select: kept {mask.sum()} of {len(mask)} learned features")


def _search_masks(run: Run, features: Features, width: int) -> np.ndarray:
    search = Search(run, "select", _CHECKPOINT_SECONDS)
    everything = np.ones((1, width), bool)
    if search.is_new:
        _fit_to_budget(run, search, features, everything)
    scorer = _scorer(run, search, features)
    scored = {trial["mask"]: trial for trial in search.trials}
    optimizer, tell = search.optimizer, jax.jit(search.optimizer.tell)

    @jax.jit
    def ask(state: State) -> tuple[jax.Array, State, jax.Array]:
        positions, state = optimizer.ask(state)
        return positions, state, optimizer.masks(state, positions)

    def generation(state: State) -> tuple[State, list[Trial]]:
        positions, state, masks = ask(state)
        texts = [_as_text(mask) for mask in jax.device_get(masks)]
        new = [text for text in dict.fromkeys(texts) if text not in scored]
        described = {text: {"selected": text.count("x"), "mask": text} for text in new}
        scored.update({text: described[text] | _EMPTY for text in new if "x" not in text})
        if new := [text for text in new if "x" in text]:
            scores = scorer(np.array([_as_mask(text) for text in new]))
            trials = as_trials([described[text] for text in new], scores)
            scored.update(zip(new, trials, strict=True))
        trials = [scored[text] for text in texts]
        fitness = np.array([trial["fitness"] for trial in trials], np.float32)
        return tell(state, positions, fitness), trials

    search.run(search.init_state(width), generation, lambda: as_trials([{}], scorer(everything)))
    best = next((trial for trial in search.ranking if trial["selected"]), None)
    if best is None:
        raise InputError(
            "select found no usable mask: each was empty, or its network diverged. "
            "Raise select.generations, or lower tune.space.learning_rate."
        )
    run.draft.summaries["select"] = search.summary()
    return _as_mask(best["mask"])


def _as_text(mask: np.ndarray) -> str:
    """Such as `x..x`. A spreadsheet would turn a string of digits into a number."""
    return "".join(np.where(mask, "x", "."))


def _as_mask(text: str) -> np.ndarray:
    return np.array(list(text)) == "x"


def _scorer(run: Run, search: Search, features: Features) -> MaskScorer:
    settings, seed, splits = run.recipe.select, run.recipe.seed, run.scoring_splits()
    fitness = fitness_of(settings, run.dataset)
    if settings.method == "network":
        networks, values, options = _describe_network_search(run, settings.population)
        trainer = networks.create_trainer(values, options, settings.rows, settings.validation_rows)
        if not search.is_over:
            trainer.start_compiling()
        return NetworkScorer(search.create_scorer(trainer), values)
    if settings.features == "learned":  # the network has trained on the other folds' rows
        splits = [(run.train, run.validation)]
    folds = []
    for train, validation in splits:
        known = subsample(train, settings.rows, seed)
        asked = subsample(validation, settings.validation_rows, seed)
        folds.append(Sample(features(known), known.labels, features(asked), asked.labels))
    classes = len(run.dataset.classes)
    return KnnScorer(folds, fitness, settings.neighbours, classes, settings.population)


def _fit_to_budget(run: Run, search: Search, features: Features, everything: np.ndarray) -> None:
    rows = min(run.recipe.select.rows, len(run.dataset.train.labels))
    estimate: Callable[[Size], Estimate]
    if run.recipe.select.method == "network":
        estimate = functools.partial(_estimate_network_search, run)
    else:
        estimate = _time_knn(_scorer(run, search, features), everything, rows)
    run.adjust("select", rows=search.fit_to_budget(rows, estimate))


def _describe_network_search(run: Run, population: int) -> tuple[Networks, Values, TrainerOptions]:
    settings = run.recipe.select
    networks = Networks(run.recipe, run.dataset, run.device, run.scoring_splits())
    values = candidates.stack(family_named(run.recipe.tune.model), run.draft.configurations[:1])
    masks = np.ones((population, len(run.draft.columns)), bool)
    options = networks.build_options(settings)._replace(
        schedule=Schedule(settings.epochs),
        generation_count=run.manifest.asked_generations["select"],
    )
    return networks, attach_masks(values, masks), options


def _estimate_network_search(run: Run, size: Size) -> Estimate:
    networks, values, options = _describe_network_search(run, size.population)
    validation_rows = run.recipe.select.validation_rows
    return networks.estimate_search(values, options, size.rows, validation_rows, run.slowdown)


def _time_knn(scorer: MaskScorer, everything: np.ndarray, rows: int) -> Callable[[Size], Estimate]:
    started = time.monotonic()
    scorer(everything)
    compiled = time.monotonic()
    scorer(everything)
    seconds_a_mask = time.monotonic() - compiled

    def estimate(size: Size) -> Estimate:
        each = seconds_a_mask * size.population * size.rows / rows
        return Estimate(each + compiled - started, each)

    return estimate
