"""Score a population from the host: any number of buckets, with pauses for checkpoints."""

import hashlib
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from jaxids.models.candidates import take
from jaxids.models.family import Values
from jaxids.population.fitness import Score
from jaxids.population.successive_halving import Milestone, Progress, Results, Schedule
from jaxids.population.trainer import Trainer
from jaxids.population.trials import Arrays, Trials, add_prefix, split_by_prefix

PAUSE_SECONDS = 120.0
_MIN_GROUP_SIZE = 9  # a smaller group would reach the last rung with a single trial
_RECENT_POPULATIONS = 3
_RECORD_INTERVAL_SECONDS = 5.0  # a GPU is idle while the host estimates


@dataclass
class _Group:
    """The trials that are in memory together, and that successive halving compares."""

    size: int
    progress: Progress
    milestone_index: int = 0
    trials: list[Trials] = field(default_factory=list)  # for each fold, its active trials


class PopulationScorer:
    """Trains configurations through the trainer's schedule, and averages their scores over folds.

    Attributes:
        on_pause: Called every `PAUSE_SECONDS` inside a population, when `export_state` is valid.
        on_scored: Called with the number of trials whose training has just ended.
    """

    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer
        self.on_pause: Callable[[], None] = lambda: None
        self.on_scored: Callable[[int], None] = lambda trial_count: None
        self._slowdowns: list[float] = []
        self._pause_at, self._record_at = math.inf, 0.0
        self._fingerprint = ""
        self._finished = np.zeros((len(Score._fields) + 1, 0), np.float32)  # `Results` as rows
        self._group: _Group | None = None
        self._checkpoint: tuple[Mapping[str, Any], Arrays] | None = None

    @property
    def slowdown(self) -> float:
        """The ratio of measured to estimated seconds in recent populations."""
        return float(np.min(self._slowdowns)) if self._slowdowns else 1.0

    def score_population(self, values: Values, uses_halving: bool = False) -> Results:
        """Score the configurations in `values`, from a checkpoint if one holds them."""
        started, trial_count = time.monotonic(), len(values["batch_size"])
        schedule = self.trainer.schedule._replace(uses_halving=uses_halving)
        columns = b"".join(values[name].tobytes() for name in sorted(values))
        self._fingerprint = hashlib.sha256(columns).hexdigest()
        self._pause_at, self._finished = started + PAUSE_SECONDS, self._finished[:, :0]
        is_resumed = self._resume_population(values)
        while (first := self._finished.shape[1]) < trial_count:
            try:
                self._group = self._group or self._start_group(
                    take(values, range(first, trial_count)), schedule
                )
                score, trained = self._train_group(
                    take(values, range(first, first + self._group.size)), schedule
                )
                self._finished = np.hstack([self._finished, np.stack([*score, trained])])
            except Exception as error:  # training is deterministic, so the group can start again
                self.trainer.reduce_batch_size(error)
            finally:
                self._group = None
        results = Results(Score(*self._finished[:-1]), self._finished[-1])
        if not is_resumed:
            self.record_duration(values, results, time.monotonic() - started)
        return results

    def record_duration(self, values: Values, results: Results, seconds: float) -> None:
        """Update `slowdown` with the `seconds` that scoring `values` took."""
        if len(self._slowdowns) == _RECENT_POPULATIONS and time.monotonic() < self._record_at:
            return
        self._record_at = time.monotonic() + _RECORD_INTERVAL_SECONDS
        step_counts = np.ceil(results.trained * self._count_total_steps(values)[0])
        estimated = self.trainer.fold_count * self.trainer.estimate_seconds(values, step_counts)
        self._slowdowns = [*self._slowdowns, seconds / estimated][-_RECENT_POPULATIONS:]

    def export_state(self) -> tuple[Arrays, dict[str, Any]]:
        """Return the arrays and the JSON metadata of a checkpoint."""
        metadata = self.trainer.export_memory_limit() | {"slowdowns": self._slowdowns}
        if (group := self._group) is None:
            return {}, metadata
        arrays = {"finished": self._finished}
        arrays |= {f"progress/{n}": leaf for n, leaf in enumerate(jax.tree.leaves(group.progress))}
        for fold, trials in enumerate(group.trials):
            arrays |= add_prefix(fold, self.trainer.export_state(trials))
        position = {"group_size": group.size, "milestone_index": group.milestone_index}
        return arrays, metadata | {"population": self._fingerprint, **position}

    def import_state(self, arrays: Arrays, metadata: Mapping[str, Any]) -> None:
        """Continue from a checkpoint. If it fell inside a population, scoring that one resumes."""
        self.trainer.import_memory_limit(metadata)
        self._slowdowns, self._checkpoint = metadata["slowdowns"], (metadata, arrays)

    def _resume_population(self, values: Values) -> bool:
        if self._checkpoint is None or self._checkpoint[0].get("population") != self._fingerprint:
            return False
        (metadata, arrays), self._checkpoint = self._checkpoint, None
        self._finished, stored = arrays["finished"], split_by_prefix(arrays)
        leaves = [stored["progress"][str(n)] for n in range(len(stored["progress"]))]
        progress = jax.tree.unflatten(jax.tree.structure(Progress.create(0, 0)), leaves)
        members = self._finished.shape[1] + np.arange(metadata["group_size"])
        trials = [
            self.trainer.import_state(
                self._init_fold(take(values, members[is_active]), fold), stored[str(fold)]
            )
            for fold, is_active in enumerate(progress.is_active)
        ]
        self._group = _Group(len(members), progress, metadata["milestone_index"], trials)
        return True

    def _start_group(self, values: Values, schedule: Schedule) -> _Group:
        """Start as many of `values` as can wait on the device between milestones."""
        size, trainer = len(values["batch_size"]), self.trainer
        if len(schedule.milestones) > 1:
            state_bytes = trainer.fold_count * trainer.estimate_state_bytes(
                self._init_fold(values, 0)
            )
            group_count = math.ceil(state_bytes / max(trainer.resident_bytes, 1))
            size = -(-size // max(1, min(group_count, size // _MIN_GROUP_SIZE)))
        trials = [
            self._init_fold(take(values, range(size)), fold) for fold in range(trainer.fold_count)
        ]
        return _Group(size, Progress.create(trainer.fold_count, size), trials=trials)

    def _train_group(self, values: Values, schedule: Schedule) -> Results:
        group = self._group
        assert group is not None
        totals, milestones = self._count_total_steps(values), schedule.milestones
        while group.milestone_index < len(milestones):
            is_last = group.milestone_index == len(milestones) - 1
            was_active = group.progress.is_active
            self._train_to_milestone(group, milestones[group.milestone_index], totals, is_last)
            if not is_last:
                is_active = group.progress.is_active
                group.trials = [
                    self.trainer.select_trials(trials, np.flatnonzero(now[before]))
                    for trials, before, now in zip(group.trials, was_active, is_active, strict=True)
                ]
                self.on_scored(int(was_active[0].sum() - is_active[0].sum()))
            group.milestone_index += 1
        return group.progress.get_results(schedule.patience)

    def _train_to_milestone(
        self, group: _Group, milestone: Milestone, totals: np.ndarray, is_last: bool
    ) -> None:
        step_counts = group.progress.get_step_counts(milestone, totals).astype(np.int32)
        scores = np.zeros((len(Score._fields), *totals.shape), np.float32)
        for fold, is_active in enumerate(group.progress.is_active):
            targets = step_counts[fold, is_active]
            while not np.all(
                (trials := group.trials[fold]).is_scored & (trials.step_counts == targets)
            ):
                if time.monotonic() > self._pause_at:
                    self.on_pause()
                    self._pause_at = time.monotonic() + PAUSE_SECONDS
                group.trials[fold] = self.trainer.train_trials(
                    trials,
                    targets,
                    deadline=self._pause_at,
                    evaluates=True,
                    releases=is_last,
                    on_trained=self.on_scored if is_last and fold == 0 else lambda count: None,
                )
            scores[:, fold, is_active] = trials.scores
        patience = self.trainer.schedule.patience
        group.progress = group.progress.record(milestone, step_counts, Score(*scores), patience)

    def _init_fold(self, values: Values, fold: int) -> Trials:
        return self.trainer.init_trials(values, self._count_total_steps(values)[fold], fold=fold)

    def _count_total_steps(self, values: Values) -> np.ndarray:
        """Return `[folds, trials]`."""
        folds, epochs = range(self.trainer.fold_count), self.trainer.schedule.epochs
        return epochs * np.stack([self.trainer.count_epoch_steps(values, fold) for fold in folds])
