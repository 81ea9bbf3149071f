"""Create trainers from a recipe and a dataset."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from jaxids.data.dataset import Dataset
from jaxids.data.parts import Part, class_weights, flatten_examples, subsample
from jaxids.errors import InputError
from jaxids.models import candidates, family_named
from jaxids.models.family import Configuration, Family, Values
from jaxids.population import Trainer, TrainerOptions, create_trainer, plan_search
from jaxids.population.data import TrainingData, build_training_data
from jaxids.population.data_sharding import DATA_SHARE, count_fitting_examples, split_into_shards
from jaxids.population.devices import Device
from jaxids.population.fitness import Fitness, measure_named
from jaxids.recipes.schema import Recipe, SearchingStage
from jaxids.space import Space
from jaxids.stages.budget import Estimate

_FITTED_ROWS = 200_000


def family_and_space(recipe: Recipe) -> tuple[Family, Space]:
    family = family_named(recipe.tune.model)
    try:
        space = family.space.override(recipe.tune.space)
        candidates.check(family, space)
    except InputError as error:
        raise InputError(f"tune.space of the {_title(recipe)}: {error}") from None
    return family, space


def starts(recipe: Recipe) -> list[Configuration]:
    """The configurations of `tune.start` of the recipe's models, brought into its space."""
    family, space = family_and_space(recipe)
    model = recipe.tune.model
    models = [model] if isinstance(model, str) else model
    suited = [one for one in recipe.tune.start if one.get("model", models[0]) in models]
    if recipe.tune.start and not suited:
        raise InputError(
            f"The configurations to start from are of the {recipe.tune.start[0]['model']}, but "
            f"tune.model is {_title(recipe)}. Set tune.model, or leave them out."
        )
    if isinstance(model, str):
        suited = [{name: value for name, value in one.items() if name != "model"} for one in suited]
    try:
        return candidates.distinct([candidates.nearest(family, space, one) for one in suited])
    except InputError as error:
        raise InputError(f"tune.start: {error}") from None


def fitness_of(settings: SearchingStage, dataset: Dataset) -> Fitness:
    measure = measure_named(settings.fitness, len(dataset.classes))
    return Fitness(measure, settings.size_weight, dataset.benign)


def _title(recipe: Recipe) -> str:
    model = recipe.tune.model
    return model if isinstance(model, str) else " and ".join(model)


@dataclass(frozen=True)
class Networks:
    """Creates trainers and their data for pairs of training and validation splits."""

    recipe: Recipe
    dataset: Dataset
    device: Device
    splits: Sequence[tuple[Part, Part]]

    def build_options(self, settings: SearchingStage) -> TrainerOptions:
        """Return the options that the recipe and the data decide, with `settings.fitness`."""
        recipe, dataset, columns = self.recipe, self.dataset, self.splits[0][0].rows.shape[1]
        # A selection of columns is no longer the dataset's grid.
        channels = dataset.encoder.channels if columns == len(dataset.encoder.names) else 1
        data_bytes = sum(
            column.nbytes for split in self.splits for part in split for column in part
        )
        memory = int(self.device.memory - min(data_bytes, DATA_SHARE * self.device.memory))
        return TrainerOptions(
            device=self.device._replace(memory=memory),
            layout=self._family.layout(dataset.window, columns, channels, len(dataset.classes)),
            solver=recipe.training.solver,
            l2=recipe.training.l2,
            fitness=fitness_of(settings, dataset),
            precision=recipe.engine.precision,
            max_bucket_count=recipe.engine.max_shapes,
        )

    def create_trainer(
        self, space: Space | Values, options: TrainerOptions, rows: int, validation_rows: int
    ) -> Trainer:
        return create_trainer(self._family, space, self.build_folds(rows, validation_rows), options)

    def estimate_search(
        self,
        space: Space | Values,
        options: TrainerOptions,
        rows: int,
        validation_rows: int,
        slowdown: float = 1.0,
    ) -> Estimate:
        """Estimate the generations of `create_trainer`. `slowdown` scales all but compiling."""
        validation_rows = min(validation_rows, len(self.splits[0][1].labels))
        plan = plan_search(self._family, space, options, rows, validation_rows, len(self.splits))
        seconds = slowdown * plan.generation_seconds
        return Estimate(seconds + plan.compile_seconds, seconds)

    @property
    def _family(self) -> Family:
        return family_named(self.recipe.tune.model)

    def epoch_rows(self, rows: int | float) -> int:
        """The rows in an epoch, given as a count or as a share of the training examples."""
        count = max(len(self.dataset.train.labels), self.recipe.training.min_epoch_rows)
        return min(rows, count) if isinstance(rows, int) else int(np.ceil(rows * count))

    def build_folds(self, rows: int, validation_rows: int) -> list[TrainingData]:
        """Return each split's data. A table that is too large for the device is sampled."""
        return [
            self._build_fold(
                fold,
                self._resident(self._weighted(train)),
                self._within_epoch(train, rows),
                validation_rows,
            )
            for fold, (train, _) in enumerate(self.splits)
        ]

    def list_shards(self, rows: int, validation_rows: int) -> list[Callable[[], TrainingData]]:
        """Return builders of data that each fit the device, and together hold the first split."""
        parts = split_into_shards(
            self._weighted(self.splits[0][0]), self._bytes_for_a_part, self.recipe.seed
        )
        rows_each = -(-rows // len(parts))

        def build_shard(part: Callable[[], Part]) -> TrainingData:
            return self._build_fold(0, part(), rows_each, validation_rows)

        return [functools.partial(build_shard, part) for part in parts]

    def _within_epoch(self, train: Part, rows: int) -> int:
        return min(rows, max(len(train.labels), self.recipe.training.min_epoch_rows))

    def _build_fold(self, fold: int, train: Part, rows: int, validation_rows: int) -> TrainingData:
        seed, classes = self.recipe.seed, len(self.dataset.classes)
        validation = self._resident(subsample(self.splits[fold][1], validation_rows, seed))
        return build_training_data(train, validation, classes, seed, rows, self._fitted[fold])

    @functools.cached_property
    def _fitted(self) -> list[np.ndarray | None]:
        fit, seed = self._family.fit, self.recipe.seed
        if fit is None:
            return [None] * len(self.splits)
        samples = (
            subsample(train, _FITTED_ROWS // self.dataset.window, seed) for train, _ in self.splits
        )
        return [fit(flatten_examples(sample), sample.labels, seed) for sample in samples]

    @property
    def _bytes_for_a_part(self) -> float:
        return DATA_SHARE * self.device.memory / (2 * len(self.splits))

    def _resident(self, part: Part) -> Part:
        return subsample(
            part, count_fitting_examples(part, self._bytes_for_a_part), self.recipe.seed
        )

    def _weighted(self, train: Part) -> Part:
        if not self.recipe.training.class_weights:
            return train
        by_class = class_weights(train.labels, len(self.dataset.classes))
        return train._replace(weights=train.weights * by_class[train.labels])
