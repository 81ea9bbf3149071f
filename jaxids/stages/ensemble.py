"""The `ensemble` stage: add the networks' companions, and weight every member's vote."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxids.data.parts import subsample
from jaxids.detector.forest import Forest
from jaxids.detector.member import Member
from jaxids.detector.network import TrainedNetwork
from jaxids.detector.svm import SupportVectors
from jaxids.models import candidates, family_named
from jaxids.models.family import Layout
from jaxids.optimizers import Optimizer, State
from jaxids.population.fitness import Fitness, Score, tally_probabilities
from jaxids.runs.trials import Trial
from jaxids.stages.greedy import pick_greedily
from jaxids.stages.networks import fitness_of
from jaxids.stages.run import Run
from jaxids.stages.searching import Search, as_trials, finite_or_none

# A generation of weights takes far less time than its checkpoint would.
_CHECKPOINT_SECONDS = 5.0
_VOTES_AT_ONCE = 2**24
# For each second of the whole budget: these keep a companion's fit to about a twentieth of it.
_FOREST_ROWS = 1000
_SVM_ROWS = 50


def ensemble(run: Run) -> None:
    settings, draft = run.recipe.ensemble, run.draft
    draft.summaries["ensemble"] = {}
    draft.members += [_companion(run, kind) for kind in settings.companions]
    if settings.is_greedy:
        _keep_the_picked(run)
        return
    weights = settings.weights or ((1.0,) if len(draft.members) == 1 else _search_weights(run))
    draft.weights = [weight / sum(weights) for weight in weights]


def _keep_the_picked(run: Run) -> None:
    draft, validation = run.draft, run.validation
    rows = np.arange(len(validation.labels))
    likelihoods = [one.probabilities(validation)[rows, validation.labels] for one in draft.members]
    costs = np.array([_products(member) for member in draft.members])
    picked = sorted(pick_greedily(np.stack(likelihoods), costs, run.recipe.ensemble.max_products))
    run.reporter.say(f"ensemble: kept {len(picked)} of {len(costs)} members")
    draft.summaries["ensemble"] |= {"picked": picked, "products": int(costs[picked].sum())}
    networks = draft.configurations
    draft.configurations = [networks[n] for n in picked if n < len(networks)] or networks
    draft.members = [draft.members[number] for number in picked]
    draft.weights = [1 / len(picked)] * len(picked)


def _products(member: Member) -> float:
    """A network's multiply-adds for one row. Companions were asked for, and are not counted."""
    if not isinstance(member, TrainedNetwork):
        return 0
    family, layout = family_named(member.model), Layout(*member.layout)
    values = candidates.stack(family, [member.configuration])
    return family.work(family.exact_shape(values, layout), layout).products


def _companion(run: Run, kind: str) -> Member:
    settings, seed, train = run.recipe.ensemble, run.recipe.seed, run.train
    count, classes = len(train.labels), len(run.dataset.classes)
    if kind == "forest":
        rows = run.affordable_rows(count, _FOREST_ROWS)
    else:
        rows = run.affordable_rows(min(count, settings.svm_rows), _SVM_ROWS)
    run.reporter.say(f"ensemble: fitting the {kind} on {rows:,} rows")
    run.draft.summaries["ensemble"][f"{kind}_rows"] = rows
    train = subsample(train, rows, seed)
    if kind == "forest":
        return Forest.fit(train, classes, settings.trees, seed)
    return SupportVectors.fit(train, classes, seed)


def _search_weights(run: Run) -> tuple[float, ...]:
    validation, members = run.validation, run.draft.members
    answers = np.stack([member.probabilities(validation) for member in members])
    cached = jax.device_put((answers, validation.labels))
    search = Search(run, "ensemble", _CHECKPOINT_SECONDS)
    fitness = fitness_of(search.settings, run.dataset)
    names = [f"weight{number + 1}" for number in range(len(members))]

    def equal_weights() -> list[Trial]:
        score = _score_vote(fitness, jnp.full(len(members), 1 / len(members)), *cached)
        return [{"fitness": finite_or_none(score.fitness)}]

    def generation(state: State) -> tuple[State, list[Trial]]:
        state, *results = _generation(search.optimizer, fitness, state, *cached)
        weights, scores = jax.device_get(results)
        named = [dict(zip(names, map(finite_or_none, one), strict=True)) for one in weights]
        return state, as_trials(named, scores)

    search.run(search.init_state(len(members)), generation, equal_weights)
    run.draft.summaries["ensemble"] |= search.summary()
    best = search.ranking[0]
    return tuple(best[name] for name in names)


@functools.partial(jax.jit, static_argnums=0)
def _score_vote(fitness: Fitness, weights: Array, answers: Array, labels: Array) -> Score:
    """Score the vote of `answers` `[members, rows, classes]` under `weights` `[members]`."""
    vote = jnp.tensordot(weights, answers, axes=1, precision="highest")
    return fitness.score(tally_probabilities(vote, labels))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _generation(
    optimizer: Optimizer, fitness: Fitness, state: State, answers: Array, labels: Array
) -> tuple[State, Array, Score]:
    positions, state = optimizer.ask(state)
    shares = (positions + 1) / 2
    shares = jnp.where(shares.any(axis=1, keepdims=True), shares, 1)
    weights = shares / shares.sum(axis=1, keepdims=True)
    scores = lax.map(
        lambda one: _score_vote(fitness, one, answers, labels),
        weights,
        batch_size=max(1, _VOTES_AT_ONCE // answers[0].size),
    )
    return optimizer.tell(state, positions, scores.fitness), weights, scores
