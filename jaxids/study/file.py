"""Read a study's TOML file. Importing this does not load JAX."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    StrictInt,
    ValidationError,
    model_validator,
)

from jaxids.data.settings import Names
from jaxids.errors import InputError, unknown_name
from jaxids.recipes.schema import Settings, StageName

DATA_FOLDER_VARIABLE = "JAXIDS_STUDY_DATA"

Classical = Literal["forest", "svm", "tree", "knn", "boosted-trees"]
CLASSICAL = get_args(Classical)
UNTUNED_FAMILIES = {"fnn": "mlp", "lstm": "lstm", "cnn-lstm": "cnn-lstm"}

# The third name, as in `tune.space.dropout`, is one setting even if its value is a table.
_KEY_PARTS = 3
_MOST_SEEDS = 10_000


def _counted_seeds(seeds: object) -> object:
    if isinstance(seeds, int) and not 0 < seeds <= _MOST_SEEDS:
        raise ValueError(f"give a count from 1 to {_MOST_SEEDS:,}, or a list such as [{seeds}]")
    return range(seeds) if isinstance(seeds, int) else seeds


def _distinct(items: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(items))


class Entry(Settings):
    enabled: bool = True
    settings: dict[str, Any] = Field(default_factory=dict)


class DatasetEntry(Entry):
    data: Annotated[Names, Field(min_length=1)]
    test: Names = ()
    paper_protocol: bool = False


class VariantEntry(Entry):
    recipe: str | None = None
    baseline: Literal[Classical, "fnn", "lstm", "cnn-lstm"] | None = None
    features: Literal["all", "selected"] | None = None
    subsets: Annotated[tuple[StageName, ...], AfterValidator(_distinct)] = ()
    skip: Names = ()
    optimizers: Annotated[Names, AfterValidator(_distinct)] = ()
    stage: Literal["select", "tune", "ensemble"] = "tune"

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if sum(map(bool, (self.baseline, self.subsets, self.optimizers))) > 1:
            raise ValueError("give only one of baseline, subsets and optimizers")
        for key, owner in (("features", "baseline"), ("skip", "subsets"), ("stage", "optimizers")):
            if key in self.model_fields_set and not getattr(self, owner):
                raise ValueError(f"{key} has no effect without {owner}")
        return self


class StudyFile(Settings):
    title: str
    recipe: str
    seeds: Annotated[
        tuple[Annotated[StrictInt, Field(ge=0, lt=2**31)], ...],
        BeforeValidator(_counted_seeds),
        AfterValidator(_distinct),
        Field(min_length=1),
    ]
    metrics: Annotated[Names, AfterValidator(_distinct), Field(min_length=1)] = (
        "macro_f1",
        "accuracy",
    )
    reference: str | None = None
    data_folder: Path
    settings: dict[str, Any] = Field(default_factory=dict)
    datasets: dict[str, DatasetEntry]
    variants: dict[str, VariantEntry]

    @model_validator(mode="after")
    def _check_entries(self) -> Self:
        for name in ("datasets", "variants"):
            if not any(entry.enabled for entry in getattr(self, name).values()):
                raise ValueError(f"give at least one [{name}.NAME] table that is enabled")
        return self


_ENTRIES: dict[str, type[BaseModel]] = {"datasets": DatasetEntry, "variants": VariantEntry}


def read_study(path: Path) -> StudyFile:
    table = {"title": path.stem} | _read(path, ())
    if folder := os.environ.get(DATA_FOLDER_VARIABLE):
        table["data_folder"] = Path(folder).expanduser().absolute()
    try:
        return StudyFile.model_validate(table)
    except ValidationError as invalid:
        # A misspelt key is also a missing one, and only the first error names the mend.
        error = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
    place = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        *tables, key = map(str, error["loc"])
        known = _ENTRIES[tables[0]].model_fields if tables else [*StudyFile.model_fields, "extends"]
        raise InputError(f"{path}: {place}: {unknown_name('key', key, known)}")
    problem = error["msg"].removeprefix("Value error, ")
    raise InputError(": ".join(filter(None, (str(path), place, problem))) + ".")


def _read(path: Path, extending: tuple[Path, ...]) -> dict[str, Any]:
    """One file over those that it extends, with absolute paths and dotted settings."""
    if not path.is_file():
        raise InputError(f"{path}: no such study file. Check the path.")
    if path.resolve() in extending:
        raise InputError(f"{path} extends itself. Remove one `extends`.")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not TOML in UTF-8: {error}.") from None

    def beside(name: object) -> Path:
        return Path(os.path.normpath(path.absolute().parent / Path(str(name)).expanduser()))

    def tidy(entry: Any) -> Any:
        if not isinstance(entry, dict):
            return entry
        if isinstance(entry.get("settings"), dict):
            entry["settings"] = _dotted(entry["settings"])
        if str(entry.get("recipe")).endswith(".toml"):
            entry["recipe"] = str(beside(entry["recipe"]))
        return entry

    for kind in _ENTRIES:
        if isinstance(table.get(kind), dict):
            table[kind] = {name: tidy(entry) for name, entry in table[kind].items()}
    if "data_folder" in table:
        table["data_folder"] = beside(table["data_folder"])
    if "extends" not in table:
        return {"data_folder": beside(".")} | tidy(table)
    base = _read(beside(table.pop("extends")), (*extending, path.resolve()))
    return _merged(base, tidy(table))


def _dotted(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in table.items():
        key = prefix + name
        is_section = isinstance(value, dict) and len(key.split(".")) < _KEY_PARTS
        flat |= _dotted(value, f"{key}.") if is_section else {key: value}
    return flat


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = base | changes
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = base[key] | value if key == "settings" else _merged(base[key], value)
    return merged
