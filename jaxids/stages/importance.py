"""How much a detector leans on each source column: permutation importance (Breiman, 2001)."""

import numpy as np

from jaxids.analysis.metrics import log_loss
from jaxids.data.parts import Part, subsample
from jaxids.data.selection import source_of_columns
from jaxids.detector.detector import Detector
from jaxids.recipes.schema import Recipe

_SECONDS = 1.0
_BUDGET_SHARE = 0.01
_SAMPLE_SIZES = (2048, 1024, 512, 256, 128, 64, 32)
_EXAMPLES_AT_ONCE = 4096


def affordable_sample(part: Part, features: int, seconds_a_row: float, recipe: Recipe) -> Part:
    """The examples that can be scored once for each feature in a second, or 1% of the budget."""
    seconds = max(_SECONDS, _BUDGET_SHARE * (recipe.budget or 0))
    affordable = (size for size in _SAMPLE_SIZES if size * features * seconds_a_row <= seconds)
    return subsample(part, next(affordable, _SAMPLE_SIZES[-1]), recipe.seed)


def feature_importance(detector: Detector, sample: Part, seed: int) -> dict[str, float]:
    """The rise in log loss when a feature's encoded columns change rows together, largest first.

    `sample` has the columns that the members read.
    """
    sources = source_of_columns(detector.preprocessing.encoder)[list(detector.columns)]
    shuffled = np.random.default_rng(seed).permutation(sample.rows)

    def losses(features: np.ndarray) -> list[float]:
        """One call scores many features' copies of the sample, so that little is padding."""
        rows = [np.where(sources == feature, shuffled, sample.rows) for feature in features]
        windows = [sample.windows + copy * len(shuffled) for copy in range(len(features))]
        copies = sample._replace(rows=np.concatenate(rows), windows=np.concatenate(windows))
        answers = detector.vote([member.probabilities(copies) for member in detector.members])
        return [log_loss(sample.labels, one) for one in np.split(answers, len(features))]

    features = np.arange(-1, len(detector.features))  # no column comes from feature -1
    at_once = max(1, _EXAMPLES_AT_ONCE // len(sample.labels))
    groups = np.split(features, range(at_once, len(features), at_once))
    intact, *permuted = (loss for group in groups for loss in losses(group))
    rises = zip(detector.features, (loss - intact for loss in permuted), strict=True)
    return dict(sorted(rises, key=lambda rise: -rise[1]))
