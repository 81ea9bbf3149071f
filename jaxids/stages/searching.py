"""The loop that every searching stage runs: generations, trials, checkpoints and the deadline."""

import bisect
import functools
import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxids.optimizers import Optimizer, State, create
from jaxids.population import Trainer
from jaxids.population.fitness import Score
from jaxids.population.scoring import PopulationScorer
from jaxids.recipes.durations import format_duration
from jaxids.recipes.schema import Recipe, StageName
from jaxids.runs.trials import Trial
from jaxids.stages.budget import Estimate, Size, grow_to_fill, shrink_to_fit
from jaxids.stages.run import Run

Generation = Callable[[State], tuple[State, list[Trial]]]

_RECENT_GENERATIONS = 3
# A generation is begun if this much of it fits before the deadline.
_NEARLY_ALL = 0.7


def optimizer_of(recipe: Recipe, stage: StageName) -> Optimizer:
    settings = getattr(recipe, stage)
    return create(settings.optimizer, settings.optimizer_options, for_masks=stage == "select")


def as_trials(candidates: Sequence[Mapping[str, Any]], scores: Score) -> list[Trial]:
    """Join candidates' named values to their scores, which are columns on the host."""
    rows = (Score(*map(finite_or_none, row)) for row in zip(*scores, strict=True))
    return [
        {"status": "diverged" if score.fitness is None else "ok", **values, **score._asdict()}
        for values, score in zip(candidates, rows, strict=True)
    ]


def finite_or_none(score: Any) -> float | None:
    """A float32 as its shortest decimal. JSON has no NaN."""
    return float(str(np.float32(score))) if np.isfinite(score) else None


class Search:
    """One stage's search, new or taken up from its checkpoint."""

    def __init__(self, run: Run, stage: StageName, checkpoint_seconds: float = 0.0) -> None:
        self.optimizer = optimizer_of(run.recipe, stage)
        self._run, self._stage = run, stage
        self._deadline = run.deadline(stage)
        self._checkpoint_seconds = max(checkpoint_seconds, run.checkpoint_seconds)
        self._checkpoint = run.load(stage)
        notes = self._checkpoint.notes if self._checkpoint else {}
        records = self._checkpoint.records if self._checkpoint else []
        self.trials: list[Trial] = [trial for record in records for trial in record["trials"]]
        self.references: list[Trial] = notes.get("references", [])
        """What was scored before the search. The first is the result of not searching at all."""
        self.latest_end: Callable[[], float] = lambda: 0.0
        """The search may pass its deadline until this time, which later stages do not need."""
        self._durations: list[float] = [record["seconds"] for record in records]
        self._unsaved: list[dict[str, Any]] = []
        self._state: State | None = None
        self._scorer: PopulationScorer | None = None
        self.is_over: bool = notes.get("closed") == run.opening(stage)
        self._is_midway: bool = "population" in notes.get("scorer", {})
        self._planned_generations: int = self.settings.generations
        self.ranking = sorted((one for one in self.trials if one["fitness"] is not None), key=_rank)
        """The trials that did not diverge, best first. Of equals, the earlier."""
        run.trials[stage] = self.trials

    @property
    def settings(self) -> Any:
        return getattr(self._run.recipe, self._stage)

    @property
    def is_new(self) -> bool:
        return self._checkpoint is None

    def fit_to_budget(
        self, rows: int, estimate: Callable[[Size], Estimate], most_population: int = 0
    ) -> int:
        """Settle the population and generations, say what to expect, and return the rows."""
        seconds, asked = self._deadline - time.monotonic(), self._asked_generations
        estimate = functools.cache(estimate)
        size, _ = shrink_to_fit(
            Size(rows, self.settings.population),
            asked,
            seconds,
            estimate,
            self.optimizer.smallest_population,
        )
        size, expected = grow_to_fill(size, asked, seconds, estimate, most_population)
        generations = expected.generations_within(seconds, asked)
        self._run.adjust(self._stage, population=size.population, generations=generations)
        self._run.reporter.say(
            f"{self._stage}: {generations} generations of {size.population} candidates on "
            f"{size.rows:,} rows; about {format_duration(expected.total(generations))}"
        )
        return size.rows

    def run(
        self, state: State, generation: Generation, references: Callable[[], list[Trial]]
    ) -> None:
        """Score the `references`, unless that is done, and run the generations after `state`."""
        self._state, self._deadline = state, self._run.deadline(self._stage)
        planned = self._planned_generations = self.settings.generations
        self.references = self.references or references()
        saved_at = time.monotonic()
        # A generation that is under way must be asked as it was before.
        if not (self.is_over or self._is_midway):
            planned = self._replan()
        if not self.is_over and planned == len(self._durations) < self._asked_generations:
            self._run.reporter.say(f"{self._stage}: the budget leaves no time for a generation")
        while not self.is_over:
            if (done := len(self._durations)) < planned:
                started = time.monotonic()
                state, trials = generation(
                    state._replace(generations=jax.device_put(np.int32(planned)))
                )
                self._state = state
                self._record(
                    [{**one, "generation": done} for one in trials], time.monotonic() - started
                )
                planned = self._replan()
                self._report(planned, self._has_converged(state))
            self.is_over = len(self._durations) >= planned or self._has_converged(state)
            if self.is_over or time.monotonic() - saved_at >= self._checkpoint_seconds:
                self._save()
                saved_at = time.monotonic()
        if self._scorer:
            self._scorer.trainer.release_data()

    def create_scorer(self, trainer: Trainer) -> PopulationScorer:
        """Return a scorer whose work inside a long generation this stage's checkpoints hold."""
        self._scorer = scorer = PopulationScorer(trainer)
        scorer.on_pause = self._save
        if checkpoint := self._checkpoint:
            scorer.import_state(checkpoint.get_arrays("scorer"), checkpoint.notes["scorer"])
        return scorer

    @property
    def untuned_fitness(self) -> float | None:
        return self.references[0]["fitness"]

    def seconds_each(self) -> float:
        """Of recent generations. The first compiles far more than later ones do."""
        return statistics.mean((self._durations[1:] or self._durations)[-_RECENT_GENERATIONS:])

    def summary(self) -> dict[str, Any]:
        return {
            "optimizer": self.settings.optimizer,
            "generations": len(self._durations),
            "candidates": len(self.trials),
            "generation_seconds": [round(seconds, 2) for seconds in self._durations],
            "fitness": next((trial["fitness"] for trial in self.ranking), None),
            "untuned_fitness": self.untuned_fitness,
        }

    @property
    def _asked_generations(self) -> int:
        return self._run.manifest.asked_generations[self._stage]

    def _has_converged(self, state: State) -> bool:
        return self.settings.stop_when_converged and bool(state.converged)

    def init_state(self, dimensions: int, first_positions: Sequence[np.ndarray] = ()) -> State:
        """Return the optimizer's stored state, or a new one that starts at `first_positions`."""
        key = jax.random.key(self._run.recipe.seed)
        init = jax.jit(self.optimizer.init, static_argnums=(1, 2))
        state = init(key, self.settings.population, dimensions, self.settings.generations)
        if self._checkpoint:
            return jax.device_put(self._checkpoint.restore({"swarm": state})["swarm"])
        positions = np.array(
            [*first_positions, *np.asarray(state.positions)[len(first_positions) :]]
        )
        return state._replace(positions=jax.device_put(positions))

    def _record(self, trials: list[Trial], seconds: float) -> None:
        self.trials += trials
        self._durations.append(seconds)
        self._unsaved.append({"trials": trials, "seconds": seconds})
        for trial in trials:
            if trial["fitness"] is not None:
                bisect.insort(self.ranking, trial, key=_rank)

    def _replan(self) -> int:
        """The generations to run in all. A swarm that drifts to costly candidates gets fewer."""
        planned, done = self._planned_generations, len(self._durations)
        if done:
            seconds = max(self._deadline, self.latest_end()) - time.monotonic()
            affordable = max(0, seconds) / self.seconds_each()
            # The first generation's time says little about later ones, unless it decides the end.
            if done > 1 or affordable < 1 or done == planned:
                fitting = done + affordable + 1 - _NEARLY_ALL
                planned = max(done, math.floor(min(self._asked_generations, fitting)))
        self._planned_generations = planned
        return planned

    def _report(self, planned: int, converged: bool) -> None:
        done, best = len(self._durations), "none yet"
        if self.ranking:
            best = f"{self.ranking[0]['fitness']:.4f} (accuracy {self.ranking[0]['accuracy']:.2%})"
        left = format_duration((planned - done) * self.seconds_each())
        self._run.reporter.update(
            f"{self._stage}: generation {done}/{planned}, best fitness {best}, "
            f"{self.settings.population / self._durations[-1]:,.1f} candidates/s, "
            + ("converged" if converged else f"{left} left"),
            is_last=done == planned or converged,
        )

    def _save(self) -> None:
        arrays, notes = self._scorer.export_state() if self._scorer else ({}, {})
        self._run.adjust(self._stage, generations=self._planned_generations)
        self._run.save(
            self._stage,
            {"swarm": self._state, "scorer": arrays},
            append=self._unsaved,
            references=self.references,
            scorer=notes,
            closed=self._run.opening(self._stage) if self.is_over else None,
        )
        self._unsaved = []
        self._run.folder.write_trials(self._run.trials)


def _rank(trial: Trial) -> tuple[float, float]:
    """A trial that successive halving stopped ranks below all that passed more rungs."""
    return -trial.get("trained", 1), trial["fitness"]
