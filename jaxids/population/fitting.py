"""Train a few networks to the end, an epoch at a time, and keep each one's best weights."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxids.models.candidates import take
from jaxids.models.family import Params, Values
from jaxids.population import scoring
from jaxids.population.data import TrainingData
from jaxids.population.fitness import Score
from jaxids.population.stopping import EarlyStopping, EpochHalving, count_plateaus
from jaxids.population.trainer import Trainer
from jaxids.population.trials import Arrays, Trials, add_prefix, split_by_prefix


class Fitting:
    """The networks in `values`. An epoch passes over each of `shards`, built when it is needed.

    Attributes:
        epoch: The number of finished epochs.
        histories: Each network's validation scores, by epoch.
        stoppings: Each network's best scores, and whether it has stopped early.
        on_pause: Called now and then inside an epoch, when `export_state` is valid.
    """

    epoch: int
    histories: list[list[Score]]
    stoppings: list[EarlyStopping]
    _best_weights: dict[int, Arrays]
    _replanned: list | None  # the indices and the epochs of the current plan, if not the first
    _trials: Trials
    _indices: np.ndarray  # of the networks in `_trials`
    _targets: np.ndarray | None  # inside a shard: each trial's step to reach, and its steps in it

    def __init__(
        self,
        trainer: Trainer,
        shards: Sequence[Callable[[], TrainingData]],
        values: Values,
        seeds: np.ndarray,
        decay: float,
        halving: EpochHalving,
    ) -> None:
        """`trainer` holds the first shard. `decay` multiplies a learning rate at each plateau."""
        self.trainer = trainer
        self.on_pause: Callable[[], None] = lambda: None
        self._shards, self._values, self._seeds = shards, values, seeds
        self._decay, self._halving = decay, halving
        self._shard_index, self._shard_steps = 0, trainer.count_epoch_steps(values)
        self._pause_at = time.monotonic() + scoring.PAUSE_SECONDS
        metadata = {"epoch": 0, "shard_index": 0, "histories": [[]] * len(seeds), "targets": None}
        self.import_state({}, metadata | {"indices": list(range(len(seeds)))})

    @property
    def shard_count(self) -> int:
        return len(self._shards)

    @property
    def training_indices(self) -> list[int]:
        """The networks that have epochs left, and that no rule has stopped."""
        if self.epoch >= self.trainer.schedule.epochs:
            return []
        promoted = self._halving.get_promoted(self.histories)
        return [index for index in promoted if not self.stoppings[index].is_stopped]

    @property
    def scored_indices(self) -> list[int]:
        """The promoted networks that have had a finite score, and so have weights worth keeping."""
        return [
            one for one in self._halving.get_promoted(self.histories) if one in self._best_weights
        ]

    def get_best_params(self, index: int) -> Params:
        """Return the unpadded weights of a network's best epoch, on the host."""
        return self.trainer.unpad_params(self._best_weights[index], take(self._values, index))

    def train_epoch(self, deadline: float = math.inf, share: float = 1.0) -> None:
        """Train on `share` of an epoch and evaluate. At `deadline` the epoch is cut short."""
        next_epoch = self.epoch + 1
        while self.epoch < next_epoch:  # after a recovery this repeats the epochs since the export
            try:
                self._train_shard(deadline, share)
            except Exception as error:
                self.trainer.reduce_batch_size(error)
                self.import_state(*self._last_export)

    def export_state(self) -> tuple[Arrays, dict[str, Any]]:
        """Return the arrays and the JSON metadata of a checkpoint."""
        arrays = add_prefix("trials", self.trainer.export_state(self._trials))
        for index in self.scored_indices:
            arrays |= add_prefix(f"best/{index}", self._best_weights[index])
        # As text, since JSON has no NaN.
        histories = [[list(map(str, scores)) for scores in history] for history in self.histories]
        metadata = self.trainer.export_memory_limit() | {
            "epoch": self.epoch,
            "shard_index": self._shard_index,
            "histories": histories,
            "indices": self._indices.tolist(),
            "replanned": self._replanned,
            "targets": None if self._targets is None else self._targets.tolist(),
        }
        self._last_export = arrays, metadata
        return self._last_export

    def import_state(self, arrays: Arrays, metadata: Mapping[str, Any]) -> None:
        """Continue from the result of `export_state`."""
        self._last_export, stored = (arrays, dict(metadata)), split_by_prefix(arrays)
        self.trainer.import_memory_limit(metadata)
        self.epoch, self._replanned = metadata["epoch"], metadata.get("replanned")
        if self._replanned:
            indices, epochs = self._replanned
            self.trainer.replan_for(take(self._values, indices), epochs, is_forced=True)
        self.histories = [[] for _ in metadata["histories"]]
        self.stoppings = [EarlyStopping.create(())] * len(self.histories)
        for index, history in enumerate(metadata["histories"]):
            for scores in history:
                self._record_scores(index, Score(*map(np.float32, scores)))
        self._best_weights = {int(n): one for n, one in split_by_prefix(stored["best"]).items()}
        self._indices = np.array(metadata["indices"], int)
        self._targets = (
            None if metadata["targets"] is None else np.array(metadata["targets"], np.int32)
        )
        values, step_counts = take(self._values, self._indices), self._shard_steps[self._indices]
        self._trials = self.trainer.init_trials(values, step_counts, self._seeds[self._indices])
        if stored["trials"]:
            self._trials = self.trainer.import_state(self._trials, stored["trials"])
        self._load_shard(min(metadata["shard_index"], len(self._shards) - 1))

    def _train_shard(self, deadline: float, share: float) -> None:
        trainer, is_last = self.trainer, self._shard_index == len(self._shards) - 1
        if self._targets is None:
            steps = np.ceil(share * self._shard_steps[self._indices]).astype(np.int32)
            self._targets = np.stack([self._trials.step_counts + steps, steps])
        step_counts, steps = self._targets
        shards_left = (trainer.schedule.epochs - self.epoch) * len(self._shards) - self._shard_index
        last_steps = step_counts + (shards_left - 1) * steps  # as if every later shard were as long
        losses = ([scores.loss for scores in self.histories[index]] for index in self._indices)
        factors = np.array([self._decay ** count_plateaus(one) for one in losses], np.float32)
        schedule = {"learning_rate": factors * self._values["learning_rate"][self._indices]}
        self._trials = self._trials._replace(
            values={**self._trials.values, **schedule, "last_step": last_steps}
        )
        while True:
            if time.monotonic() > self._pause_at:
                self.on_pause()
                self._pause_at = time.monotonic() + scoring.PAUSE_SECONDS
            self._trials = trainer.train_trials(
                self._trials, step_counts, deadline=min(deadline, self._pause_at), evaluates=is_last
            )
            is_complete = self._trials.step_counts == step_counts
            is_past_deadline = time.monotonic() > deadline
            if is_past_deadline or is_complete.all():
                break
        self._targets = None
        if is_last or is_past_deadline:
            self._finish_epoch(is_complete & is_last)
        else:
            self._load_shard(self._shard_index + 1)

    def _finish_epoch(self, is_complete: np.ndarray) -> None:
        if not (is_complete.any() or any(self.histories)):  # time ran out before any evaluation
            is_complete = self._trials.step_counts > 0
        if not self._trials.is_scored[is_complete].all():
            self._trials = self.trainer.evaluate_trials(self._trials)
        for position in np.flatnonzero(is_complete).tolist():
            index = int(self._indices[position])
            self._record_scores(index, Score(*(column[position] for column in self._trials.scores)))
            if self.stoppings[index].stale_count == 0:
                self._best_weights[index] = self.trainer.export_weights(self._trials, position)
        self.epoch += 1
        self._load_shard(0)
        trial_count = len(self._indices)
        positions = np.flatnonzero(np.isin(self._indices, self.training_indices))
        self._trials = self.trainer.select_trials(self._trials, positions)
        self._indices = self._indices[positions]
        if self.trainer.spec.mode == "fused" and 0 < len(positions) < trial_count:
            self._replan_buckets()

    def _replan_buckets(self) -> None:
        """A trial batch costs as much with empty indices, so fewer trials may repay a new plan."""
        arrays, metadata = self.export_state()
        epochs = self.trainer.schedule.epochs - self.epoch
        if self.trainer.replan_for(take(self._values, self._indices), epochs):
            self.import_state(arrays, metadata | {"replanned": [metadata["indices"], epochs]})
            self.trainer.start_compiling()

    def _record_scores(self, index: int, scores: Score) -> None:
        self.histories[index].append(scores)
        self.stoppings[index] = self.stoppings[index].update(
            scores, np.True_, self.trainer.schedule.patience
        )

    def _load_shard(self, shard_index: int) -> None:
        if shard_index != self._shard_index:
            self._shard_index = shard_index
            self.trainer.set_data([self._shards[shard_index]()])
