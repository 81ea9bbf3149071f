"""A search as a scikit-learn classifier."""

import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, assert_all_finite, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from jaxids.api import search
from jaxids.data.labels import Labeller
from jaxids.data.names import resolve
from jaxids.data.profiles.profile import CONSTANT
from jaxids.data.settings import DataSettings
from jaxids.data.survey import survey
from jaxids.errors import InputError
from jaxids.recipes import DEFAULT_RECIPE
from jaxids.recipes.loading import load_recipe
from jaxids.runs.trials import OUTCOME_COLUMNS

# With fewer distinct rows, keeping each one's copies together would hide too much from training.
_FEW_DISTINCT_ROWS = 200


class SwarmSearchClassifier(ClassifierMixin, BaseEstimator):
    """Search for a network, and predict with it. `X` may hold text, NaN and infinity.

    Args:
        recipe: A built-in recipe's name, or a TOML file.
        population: Candidates in a generation. None leaves it to the recipe, as for the next two.
        generations: Ask/tell rounds.
        budget: Wall time for `fit`, such as `"10m"` or seconds.
        settings: Overrides of any recipe key, such as `{"tune.model": "mlp"}`.
        random_state: As elsewhere in scikit-learn.
        verbose: Report progress on standard error.

    Attributes:
        classes_: The labels, sorted.
        best_params_: The configuration of the best network.
        cv_results_: Columns with an entry for each candidate of the `tune` stage.
        detector_: The `Detector`. Its class `cN` is `classes_[N]`.
    """

    def __init__(
        self,
        recipe: str | Path = DEFAULT_RECIPE,
        *,
        population: int | None = None,
        generations: int | None = None,
        budget: str | float | None = None,
        settings: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        verbose: bool = False,
    ) -> None:
        self.recipe = recipe
        self.population = population
        self.generations = generations
        self.budget = budget
        self.settings = settings
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Search on all the rows. Some validate the candidates, and none is kept for a test."""
        table, y = self._table(X, reset=True), column_or_1d(y, warn=True)
        check_consistent_length(table, y)
        if pd.isna(y).any():
            raise InputError("Input y contains NaN or None. Label or remove those rows.")
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y has only one class. Add rows of another.")
        labels = _aliases(len(self.classes_))[codes]

        # A window would make a row's answer depend on its neighbours.
        settings = {"data.window": 1, **(self.settings or {})}
        given = load_recipe(self.recipe, settings).data
        settings |= {"data.task": "label", "data.benign": _benign_aliases(self.classes_, given)}
        given = load_recipe(self.recipe, settings).data
        settings["baseline_rows"] = 1  # nobody will read the trees' score
        settings |= _columns_and_split(table, labels, given, isinstance(X, pd.DataFrame))
        with tempfile.TemporaryDirectory(prefix="jaxids-") as folder:
            result = search(
                (table, labels),
                test=(table[:1], labels[:1]),  # in place of a share of the rows; never read
                recipe=self.recipe,
                out=folder,
                population=self.population,
                generations=self.generations,
                budget=self.budget,
                seed=int(check_random_state(self.random_state).randint(2**31 - 1)),
                settings=settings,
                quiet=not self.verbose,
                extras=False,
            )
            self.detector_ = result.detector
            self.best_params_ = result.summary["best"]
            self.cv_results_ = _as_cv_results(result.trials)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The likeliest class of each row, unless `max_fpr` has set an alarm threshold."""
        predictions = self._answers(X)["prediction"]
        return self.classes_[pd.Index(_aliases(len(self.classes_))).get_indexer(predictions)]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """`[rows, classes]`, in the order of `classes_`."""
        answers = self._answers(X)
        columns = "probability_" + _aliases(len(self.classes_))
        probabilities = answers.reindex(columns=columns, fill_value=0).to_numpy(np.float64)
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "detector_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _answers(self, X: ArrayLike) -> pd.DataFrame:
        check_is_fitted(self)
        return self.detector_.predict(self._table(X, reset=False))

    def _table(self, X: ArrayLike, reset: bool) -> pd.DataFrame:
        """`X` under the column names that `fit` saw."""
        is_frame = isinstance(X, pd.DataFrame)
        checked = validate_data(
            self, X, reset=reset, skip_check_array=is_frame, dtype=None, ensure_all_finite=False
        )
        numbered = [f"x{number}" for number in range(self.n_features_in_)]
        return pd.DataFrame(checked).set_axis(getattr(self, "feature_names_in_", numbered), axis=1)


def _aliases(classes: int) -> np.ndarray:
    """Names for the classes, since the reader would merge `a` with `A`, or take `-` as missing."""
    return np.array([f"c{number}" for number in range(classes)])


def _benign_aliases(classes: np.ndarray, settings: DataSettings) -> list[str]:
    names = [str(int(one) if isinstance(one, np.floating) else one) for one in classes]
    resolve(settings.benign, names, "label in data.benign:")
    labeller = Labeller(
        profile_key=None,
        columns=(),
        task="label",
        benign=settings.benign,
        unlabelled=None,
        merge=False,
    )
    return _aliases(len(names))[np.isin(names, labeller.benign_among(names))].tolist()


def _columns_and_split(
    table: pd.DataFrame, labels: np.ndarray, given: DataSettings, audited: bool
) -> dict[str, Any]:
    """The `data` settings that suit the table. An array has no names for the audit to read."""
    # Shown shuffled labels, the audit drops no column merely for predicting them.
    shuffled = np.random.default_rng(0).permutation(labels)
    found = survey(
        [(table, shuffled)], given if audited else given.model_copy(update={"keep": ("*",)})
    )
    dropped = {
        name: reason
        for name, reason in found.roles.dropped.items()
        if reason not in (CONSTANT, "named in data.drop")
    }
    if dropped and found.roles.features:
        reasons = ", ".join(f"{name} ({reason})" for name, reason in dropped.items())
        warnings.warn(
            f"Not used as features: {reasons}. To use one, name it in settings['data.keep'].",
            stacklevel=3,
        )
    settings: dict[str, Any] = {"data.keep": found.roles.features or "*"}
    is_small = len(np.unique(found.main.hashes)) < _FEW_DISTINCT_ROWS
    if is_small and given.split is None and given.group is None:
        settings["data.split"] = "random"
    return settings


def _as_cv_results(trials: pd.DataFrame) -> dict[str, Any]:
    tuned = trials[trials["stage"] == "tune"].drop(columns="stage")
    outcomes = tuned.filter(OUTCOME_COLUMNS)
    values = tuned.drop(columns=outcomes.columns).dropna(axis=1, how="all").convert_dtypes()
    fitness = tuned["fitness"].to_numpy(np.float64)
    # A candidate that a race stopped ranks behind all that finished, and a diverged one last.
    places = rankdata(np.nan_to_num(fitness, nan=np.inf)) + len(tuned) * (tuned["status"] != "ok")
    return {
        "params": [
            {name: value for name, value in row.items() if value is not None}
            for row in values.to_dict("records")
        ],
        **{
            f"param_{name}": column.to_numpy(object, na_value=None)
            for name, column in values.items()
        },
        "mean_test_score": -fitness,
        "rank_test_score": rankdata(places, "min").astype(np.int32),
        **{name: column.to_numpy() for name, column in outcomes.items()},
    }
