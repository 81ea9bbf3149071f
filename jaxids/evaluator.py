"""The trainer as a plain call: configurations in, validation scores out."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from jaxids.compilation_cache import enable_compilation_cache
from jaxids.data.sources import Source
from jaxids.errors import InputError
from jaxids.gpu import require_backend
from jaxids.models import candidates
from jaxids.models.family import Configuration
from jaxids.population import Schedule
from jaxids.population.devices import find_device
from jaxids.population.executables import cancel_compilation
from jaxids.population.result_cache import ResultCache
from jaxids.population.scoring import PopulationScorer
from jaxids.recipes import DEFAULT_RECIPE
from jaxids.recipes.loading import load_recipe
from jaxids.stages.networks import Networks, family_and_space
from jaxids.stages.pipeline import prepare_data


class Evaluator:
    """Trains configurations together, as the `tune` stage of `recipe` would, but all to the end.

    The arguments are those of `jaxids.search`. The test rows are set aside, and never read.
    """

    def __init__(
        self,
        data: Source | list[Source],
        *,
        recipe: str | Path = DEFAULT_RECIPE,
        label: str | None = None,
        seed: int | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        require_backend()
        enable_compilation_cache()
        chosen = load_recipe(recipe, {"data.label": label, "seed": seed, **(settings or {})})
        self._family, self.space = family_and_space(chosen)
        dataset = prepare_data(chosen, data if isinstance(data, list) else [data], [])
        device = find_device(chosen.engine.mode, chosen.engine.memory)
        splits = dataset.folds or [(dataset.train, dataset.validation)]
        self._networks = Networks(chosen, dataset, device, splits)
        self._scorer: PopulationScorer | None = None
        self._planned_count, self._cache = 0, ResultCache()

    def __call__(self, configurations: Sequence[Configuration]) -> pd.DataFrame:
        """A row of values and scores for each configuration. A diverged one's scores are NaN.

        A value that is left out is untuned. One outside `space` is an error.
        """
        whole = [self._completed(one) for one in configurations]
        if missing := self._cache.find_missing(whole):
            if self._scorer is None or len(missing) > 2 * self._planned_count:
                self._scorer, self._planned_count = self._create_scorer(len(missing)), len(missing)
            try:
                self._scorer.trainer.start_compiling()
                results = self._scorer.score_population(candidates.stack(self._family, missing))
            finally:
                cancel_compilation()
            self._cache.add_results(missing, results)
        return pd.DataFrame(whole).assign(**self._cache.get_results(whole).score._asdict())

    def _create_scorer(self, trial_count: int) -> PopulationScorer:
        """Plan the buckets for calls of `trial_count` configurations, as in the recipe's search."""
        networks, recipe, tune = self._networks, self._networks.recipe, self._networks.recipe.tune
        options = networks.build_options(tune)._replace(
            schedule=Schedule(tune.epochs, tune.patience),
            trial_count=trial_count,
            generation_count=tune.generations,
            max_seconds=recipe.get_stage_budget("tune"),
        )
        rows = networks.epoch_rows(tune.rows)
        return PopulationScorer(
            networks.create_trainer(self.space, options, rows, tune.validation_rows)
        )

    def _completed(self, configuration: Configuration) -> Configuration:
        whole = candidates.nearest(self._family, self.space, configuration)
        for name, value in configuration.items():
            if whole.get(name) != value:
                raise InputError(
                    f"{name} = {value!r} is outside the space. Widen the setting tune.space."
                )
        return whole
