"""Every setting of a search. Importing this does not load JAX."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    PositiveInt,
    StrictInt,
    field_validator,
    model_validator,
)

from jaxids.data.settings import DataSettings
from jaxids.recipes.durations import parse_duration

StageName = Literal["select", "tune", "final", "ensemble"]
Precision = Literal["float32", "tf32", "bfloat16"]
Share = Annotated[float, Field(gt=0, le=1)]
Seconds = Annotated[float, BeforeValidator(parse_duration), Field(gt=0, allow_inf_nan=False)]
# 0 stands for "never" in TOML, which has no null.
Patience = Annotated[int, Field(ge=0)]

CODE_KEYS = ("optimizer", "model", "fitness")
"""The settings that may name the user's own code, as `module:Name`."""
SEARCHING_STAGES: tuple[StageName, ...] = ("select", "tune", "ensemble")
MAX_POPULATION = 65_536


def _unlimited(budget: object) -> object:
    """TOML has no null, and a recipe's own budget must be liftable."""
    return None if budget == "none" else budget


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class EngineSettings(Settings):
    mode: Literal["fused", "cores"] | None = None
    max_shapes: PositiveInt | None = None
    precision: Precision | None = None
    memory: Annotated[ByteSize, Field(gt=0)] | None = None


class TrainingSettings(Settings):
    """How every network is trained, in any stage."""

    solver: Literal["adam", "sgd"] = "adam"
    l2: float = Field(default=0.0, ge=0)
    class_weights: bool = False
    min_epoch_rows: int = Field(default=0, ge=0, lt=2**31)


class Stage(Settings):
    enabled: bool = True
    share: Share  # of the budget, relative to the other stages that run


class SearchingStage(Stage):
    optimizer: str = "gwo"
    optimizer_options: dict[str, Any] = Field(default_factory=dict)
    population: int = Field(default=20, ge=1, le=MAX_POPULATION)
    generations: int = Field(default=21, ge=1, lt=2**31)
    fitness: str = "accuracy"
    size_weight: float = Field(default=0.0, ge=0, lt=1)
    stop_when_converged: bool = True


class SelectSettings(SearchingStage):
    enabled: bool = False
    share: Share = 0.15
    method: Literal["knn", "network", "information-gain"] = "knn"
    features: Literal["inputs", "learned"] = "inputs"
    size_weight: float = Field(default=0.01, ge=0, lt=1)
    rows: PositiveInt = 10_000
    validation_rows: PositiveInt = 2_000
    neighbours: PositiveInt = 5
    epochs: PositiveInt = 3
    bins: int = Field(default=10, ge=2)
    min_gain: float = Field(default=0.01, ge=0)

    @model_validator(mode="after")
    def _check_method(self) -> Self:
        if self.features == "learned" and self.method != "knn":
            raise ValueError('learned features are selected only by select.method = "knn"')
        return self


class TuneSettings(SearchingStage):
    share: Share = 0.55
    model: str | Annotated[tuple[str, ...], Field(min_length=1)] = "cnn"
    max_population: int = Field(default=0, ge=0, le=MAX_POPULATION)
    racing: bool = False
    start: tuple[dict[str, StrictInt | float | str], ...] = ()
    space: dict[str, Any] = Field(default_factory=dict)
    epochs: PositiveInt = 5
    patience: Patience = 0
    rows: Annotated[StrictInt, Field(gt=0, lt=2**31)] | Share = 1.0
    validation_rows: PositiveInt = 10_000

    @field_validator("rows")
    @classmethod
    def _refuse_one_row(cls, rows: float) -> float:
        if isinstance(rows, int) and rows == 1:
            raise ValueError("that is one row; write 1.0 for all of them")
        return rows


class FinalSettings(Stage):
    share: Share = 0.3
    epochs: PositiveInt = 50
    patience: Patience = 5
    decay: Share = 0.5
    challengers: int = Field(default=7, ge=0, le=64)


class EnsembleSettings(SearchingStage):
    enabled: bool = False
    share: Share = 0.05
    method: Literal["swarm", "greedy"] = "swarm"
    max_products: PositiveInt = 2_000_000
    networks: int = Field(default=5, ge=1, le=64)
    companions: tuple[Literal["forest", "svm"], ...] = ()
    weights: tuple[Annotated[float, Field(ge=0)], ...] = ()
    trees: PositiveInt = 100
    svm_rows: PositiveInt = 10_000

    @property
    def is_greedy(self) -> bool:
        return self.method == "greedy" and not self.weights

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        members = self.networks + len(self.companions)
        if self.weights and (len(self.weights) != members or not any(self.weights)):
            raise ValueError(
                f"give {members} weights, one for each network and companion and not all 0, "
                "or [] to search for them"
            )
        return self


class Recipe(Settings):
    description: str = ""
    seed: int = Field(default=0, ge=0, lt=2**31)
    budget: Annotated[Seconds | None, BeforeValidator(_unlimited)] = None
    protocol: Literal["honest", "paper"] = "honest"
    baseline_rows: PositiveInt | None = None
    calibrate: bool = False
    max_fpr: float | None = Field(default=None, gt=0, lt=1)
    data: DataSettings = DataSettings()
    engine: EngineSettings = EngineSettings()
    training: TrainingSettings = TrainingSettings()
    select: SelectSettings = SelectSettings()
    tune: TuneSettings = TuneSettings()
    final: FinalSettings = FinalSettings()
    ensemble: EnsembleSettings = EnsembleSettings()
    paper_protocol: dict[str, Any] = Field(default_factory=dict)
    """The settings that `--paper-protocol` switches."""

    @property
    def stages(self) -> list[StageName]:
        """The stages that run, in order. `final` always does, since it makes the network."""
        order: list[StageName] = ["tune", "final", "ensemble"]
        order.insert(2 if self.select.features == "learned" else 0, "select")
        return [name for name in order if name == "final" or getattr(self, name).enabled]

    @property
    def networks(self) -> int:
        """How many networks the `final` stage trains."""
        return self.ensemble.networks if self.ensemble.enabled else 1

    @property
    def extendable_stage(self) -> StageName | None:
        """The search that `resume` can lengthen."""
        if self.tune.enabled:
            return "tune"
        return (
            "select" if self.select.enabled and self.select.method != "information-gain" else None
        )

    def get_stage_budget(self, stage: StageName) -> float:
        """Return the seconds of `budget` that the shares give to `stage`; infinite without one."""
        total_share = sum(getattr(self, name).share for name in {*self.stages, stage})
        return (self.budget or math.inf) * getattr(self, stage).share / total_share

    def with_settings(self, section: str, **settings: Any) -> Self:
        """A copy with some values of one section replaced."""
        return self.model_copy(update={section: getattr(self, section).model_copy(update=settings)})

    def to_table(self) -> dict[str, Any]:
        """The recipe as TOML can hold it. A setting that is automatic is left out."""
        return self.model_dump(mode="json", exclude_none=True)
