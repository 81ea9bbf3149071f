"""Score a whole population inside one trace, with folds, early stopping and successive halving."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxids.models.family import Values
from jaxids.population import loop
from jaxids.population.data import TrainingData, count_epoch_steps
from jaxids.population.fitness import Score
from jaxids.population.loop import TrialState
from jaxids.population.specs import Bucket, TrainingSpec
from jaxids.population.successive_halving import Milestone, Progress, Results, Schedule


@functools.partial(
    jax.tree_util.register_dataclass,
    data_fields=["folds"],
    meta_fields=["spec", "bucket", "schedule"],
)
@dataclasses.dataclass(frozen=True)
class Objective:
    """A traceable function of one bucket. It is a pytree, so `jit` takes its data as arguments."""

    spec: TrainingSpec
    bucket: Bucket
    schedule: Schedule
    folds: list[TrainingData]

    def __call__(self, values: Values, is_skipped: ArrayLike = False) -> Results:
        """Train and score the configurations in `values`. Where `is_skipped`, the score is NaN."""
        trial_count, schedule = len(values["batch_size"]), self.schedule
        folds = jax.tree.map(lambda *leaves: jnp.stack(leaves), *self.folds)
        totals = schedule.epochs * count_epoch_steps(
            folds.epoch_rows[:, None], values["batch_size"]
        )
        columns = {**values, "trial_seed": jnp.zeros(trial_count, jnp.int32)}
        columns = {name: jnp.broadcast_to(one, totals.shape) for name, one in columns.items()}
        columns["last_step"] = totals

        def run_milestone(carry: tuple[TrialState, Progress], milestone: Milestone) -> tuple:
            states, progress = carry
            step_counts = progress.get_step_counts(milestone, totals)
            arguments = (states, columns, step_counts, step_counts - progress.step_counts, folds)
            states, scores = lax.map(lambda fold: self._train_fold(*fold), arguments)
            return (
                states,
                progress.record(milestone, step_counts, scores, schedule.patience),
            ), None

        states = lax.map(
            lambda fold: loop.init_trials(self.spec, self.bucket, *fold), (columns, folds)
        )
        milestones = Milestone(*map(np.array, zip(*schedule.milestones, strict=True)))
        progress = Progress.create(*totals.shape)
        progress = progress._replace(is_promoted=progress.is_promoted & ~jnp.asarray(is_skipped))
        (_, progress), _ = lax.scan(run_milestone, (states, progress), milestones)
        return progress.get_results(schedule.patience)

    def _train_fold(
        self,
        state: TrialState,
        values: Values,
        step_counts: Array,
        remaining_steps: Array,
        data: TrainingData,
    ) -> tuple[TrialState, Score]:
        """Train and evaluate the trials with `remaining_steps`, one trial batch at a time."""
        trial_count = len(step_counts)
        size = min(self.bucket.trial_batch_size, trial_count)
        order = jnp.argsort(-remaining_steps)
        order = jnp.pad(order, (0, -trial_count % size), constant_values=trial_count)

        def train_batch(batch_index: Array, carry: tuple[TrialState, Score]) -> tuple:
            indices = order.reshape(-1, size)[batch_index]
            batch_state, batch_values, batch_step_counts = jax.tree.map(
                lambda leaf: leaf.take(indices, axis=0, mode="clip"),
                (carry[0], values, step_counts),
            )
            static = (self.spec, self.bucket)
            batch_state = loop.train_until(
                *static, batch_state, batch_values, batch_step_counts, data
            )
            scores = loop.evaluate_trials(*static, batch_state, batch_values, data)
            return jax.tree.map(
                lambda leaf, new: leaf.at[indices].set(new, mode="drop"),
                carry,
                (batch_state, scores),
            )

        batch_count = -(-jnp.count_nonzero(remaining_steps) // size)
        scores = Score(*jnp.zeros((len(Score._fields), trial_count)))
        return lax.fori_loop(0, batch_count, train_batch, (state, scores))
