"""What the stages share, and what they hand on to one another."""

import functools
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jaxids.data.dataset import Dataset
from jaxids.data.parts import Part
from jaxids.data.selection import with_columns
from jaxids.detector.member import Member
from jaxids.models.family import Configuration
from jaxids.population.cost_model import measure_slowdown
from jaxids.population.devices import Device
from jaxids.recipes.schema import Recipe, StageName
from jaxids.runs.checkpoints import Checkpoint, Checkpoints
from jaxids.runs.folder import Manifest, RunFolder
from jaxids.runs.trials import Trial
from jaxids.stages.clock import Clock
from jaxids.terminal import Reporter

# Kept back from a budget to score the test rows and write the results.
_FINISHING_SECONDS = 3.0
_FINISHING_SHARE = 0.02
# A GPU is idle during a checkpoint, which can take as long as a generation or an epoch.
_GPU_CHECKPOINT_SECONDS = 10.0


@dataclass
class Draft:
    """The detector so far. Each stage improves it."""

    columns: list[int]  # of the encoded rows
    configurations: list[Configuration]  # best first
    challengers: list[Configuration] = field(default_factory=list)  # most promising first
    members: list[Member] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    rivals: dict[str, Member] = field(default_factory=dict)  # scored, but not kept
    summaries: dict[str, dict[str, Any]] = field(default_factory=dict)
    lineage: list[Any] = field(default_factory=list)
    """The earlier stages' outcomes. A checkpoint made after different ones is void."""


@dataclass
class Run:
    recipe: Recipe
    dataset: Dataset
    draft: Draft
    device: Device
    folder: RunFolder
    manifest: Manifest
    clock: Clock
    reporter: Reporter
    extras: bool = True  # the report, and the features' importance
    trials: dict[str, list[Trial]] = field(default_factory=dict)
    _checkpoints: dict[str, Checkpoints] = field(default_factory=dict, init=False)
    _writing: threading.Lock = field(default_factory=threading.Lock, init=False)

    @property
    def train(self) -> Part:
        return with_columns(self.dataset.train, self.draft.columns)

    @property
    def validation(self) -> Part:
        return with_columns(self.dataset.validation, self.draft.columns)

    @functools.cached_property
    def slowdown(self) -> float:
        """The ratio of this machine's times to the cost model's, from a brief measurement."""
        return measure_slowdown(self.device)

    @property
    def checkpoint_seconds(self) -> float:
        """The minimum interval between the checkpoints of a stage."""
        return _GPU_CHECKPOINT_SECONDS if self.device.is_gpu else 0.0

    def scoring_splits(self) -> list[tuple[Part, Part]]:
        """The training and validation parts on which candidates are compared."""
        pairs = self.dataset.folds or [(self.dataset.train, self.dataset.validation)]
        columns = self.draft.columns
        return [(with_columns(fit, columns), with_columns(held, columns)) for fit, held in pairs]

    def deadline(self, stage: StageName) -> float:
        """When `stage` must end, by `time.monotonic`. It shares what is left with later stages."""
        stages, before = self.recipe.stages, self.manifest.seconds_before_extension
        later = stages[stages.index(stage) + 1 :]
        own, *others = (getattr(self.recipe, name).share for name in (stage, *later))
        spent = self.clock.seconds().get(stage, 0) - before.get(stage, 0)
        usable = (1 - _FINISHING_SHARE) * self.clock.left() - _FINISHING_SECONDS
        by_share = (usable + spent) * own / (own + sum(others)) - spent
        # A new winner must get as long as the old one had, or the detector would get worse.
        to_repeat = sum(before.get(name, 0) for name in later) / max(1, self.manifest.extensions)
        return time.monotonic() + min(by_share, usable - to_repeat)

    def opening(self, stage: StageName) -> int:
        """How often `stage` has been reopened. Extending a search leaves earlier stages closed."""
        stages = self.recipe.stages
        is_earlier = stages.index(stage) < stages.index(self.recipe.extendable_stage or stage)
        return 0 if is_earlier else self.manifest.extensions

    def affordable_rows(self, rows: int, rows_per_second: float) -> int:
        """Cap the rows of a fit that cannot be stopped, for each second of the whole budget."""
        return int(min(rows, (self.recipe.budget or np.inf) * rows_per_second))

    def adjust(self, stage: StageName, **settings: Any) -> None:
        """Change settings to fit the budget, and record them."""
        with self._writing:
            adjusted = self.recipe.with_settings(stage, **settings)
            if adjusted != self.recipe:
                self.recipe = adjusted
                self.folder.write_recipe(adjusted, self.manifest)

    def save(self, name: str, tree: Any, *, append: Iterable[Any] = (), **notes: Any) -> None:
        """Checkpoint, from any thread. `append` joins the records of the earlier checkpoints."""
        with self._writing:
            self._checkpoints_of(name).save(tree, notes, append, self.draft.lineage)
            self.manifest.seconds = self.clock.seconds()
            self.folder.write_manifest(self.manifest)

    def load(self, name: str) -> Checkpoint | None:
        """The last good checkpoint, unless it was made after other outcomes than this run's."""
        with self._writing:
            checkpoints = self._checkpoints_of(name)
            latest = checkpoints.latest()
        for path in checkpoints.damaged:
            self.reporter.say(f"{path} is damaged, so the work that it held is repeated")
        return latest if latest and latest.lineage == self.draft.lineage else None

    def _checkpoints_of(self, name: str) -> Checkpoints:
        return self._checkpoints.setdefault(name, Checkpoints(self.folder.checkpoints / name))
