"""The `[data]` table of a recipe."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from jaxids import limits

Task = Literal["binary", "family", "label"]
SplitKind = Literal["stratified", "chronological", "strictly-chronological", "group", "random"]
Encoding = Literal["minmax", "zscore", "log", "quantile", "bins"]
Decimal = Literal[".", ","]

# The value of `time` that turns the search for a time column off.
NO_TIME = "none"

Names = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda value: (value,) if isinstance(value, str | int) else value),
]


class DataSettings(BaseModel):
    """How a table becomes training, validation and test arrays. None means automatic."""

    # Numbers become names because classes, devices and columns are often called 0 or 1.
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    # Classes
    label: str | None = None
    task: Task | None = None
    benign: Names = ()
    unlabelled: str | None = None
    merge_classes: bool = True

    # Rows
    classes: Names = ()
    largest_classes: int | None = Field(default=None, ge=2)
    devices: Names = ()
    rows_per_class: int | None = Field(default=None, ge=1)

    # Columns
    keep: Names = ()
    drop: Names = ()
    categorical: Names = ()
    decimal: Decimal | None = None
    time: str | None = None
    time_format: str | None = None

    # Split
    split: SplitKind | None = None
    test_share: float = Field(default=0.2, gt=0, lt=1)
    validation_share: float = Field(default=0.2, gt=0, lt=1)
    group: str | None = None
    test_groups: Names = ()
    folds: int | None = Field(default=None, ge=2, le=limits.FOLDS)
    max_repeat_weight: float = Field(default=5.0, ge=1)

    # Encoding
    encoding: Encoding = "minmax"
    bins: int = Field(default=8, ge=2, le=limits.BINS)
    impute: Literal["median", "mean", "zero"] = "median"
    iqr_clip: float | None = Field(default=None, gt=0)
    categories: Literal["onehot", "codes"] = "onehot"
    max_categories: int = Field(default=100, ge=1, le=limits.CATEGORIES)
    window: int | None = Field(default=None, ge=1, le=limits.WINDOW)
    window_by: str | None = None
    smote: float | None = Field(default=None, gt=0, le=1)

    @model_validator(mode="after")
    def _check_group(self) -> Self:
        if self.group is None and (self.split == "group" or self.test_groups):
            raise ValueError("a split by group needs data.group: a column, @file, @day or @device")
        if self.group is not None and self.split not in (None, "group"):
            raise ValueError(f"data.group has no effect on the {self.split} split: remove one")
        return self
