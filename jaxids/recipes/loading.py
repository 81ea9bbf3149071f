"""Find a recipe, apply overrides to it, and explain what is wrong with it."""

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from jaxids import references
from jaxids.errors import InputError, unknown_name
from jaxids.recipes import DEFAULT_RECIPE
from jaxids.recipes.schema import CODE_KEYS, Recipe

# A table that describes one choice is void once another is made.
VOIDED_BY = {"model": ("space", "start"), "optimizer": ("optimizer_options",)}


def built_in_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def recipe_path(recipe: str | Path) -> Path:
    """The file of a built-in recipe's name, or else of a path."""
    built_in = built_in_recipes()
    if isinstance(recipe, str) and recipe in built_in:
        return built_in[recipe]
    path = Path(recipe)
    if path.is_file():
        return path
    if path.suffix == ".toml":
        raise InputError(f"{path}: no such recipe file. Check the path.")
    raise unknown_name("recipe", str(recipe), built_in)


def load_recipe(
    recipe: str | Path = DEFAULT_RECIPE,
    overrides: Mapping[str, Any] | None = None,
    paper_protocol: bool = False,
) -> Recipe:
    """Read a recipe. `overrides` has dotted keys, and wins over the paper's protocol.

    An override of None is ignored.
    """
    path = recipe_path(recipe)
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not TOML in UTF-8: {error}.") from None
    switches = validate(table, f"{path}: ").paper_protocol
    if paper_protocol:
        if not switches:
            raise InputError(f"{path} has no [paper_protocol] table. Leave --paper-protocol out.")
        _override(table, {**flatten(switches), "protocol": "paper"})
    _override(table, {key: value for key, value in (overrides or {}).items() if value is not None})
    return validate(table)


def parse_assignment(assignment: str) -> tuple[str, Any]:
    """Read `KEY=VALUE`. The value is TOML, or else plain text."""
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals or not key:
        raise InputError(f"--set takes KEY=VALUE, such as tune.epochs=3, not {assignment!r}.")
    try:
        return key, tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        if text.startswith("[") and text.endswith("]"):  # the shell has eaten the quotes
            return key, [item.strip() for item in text[1:-1].split(",")]
        return key, text


def flatten(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turn nested tables into dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        is_table = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{key}.") if is_table else {f"{prefix}{key}": value}
    return flat


def validate(table: Mapping[str, Any], place: str = "") -> Recipe:
    try:
        return Recipe.model_validate(table)
    except ValidationError as invalid:
        error = invalid.errors()[0]
    key = ".".join(map(str, error["loc"][:2]))
    if error["type"] == "extra_forbidden":
        raise InputError(f"{place}{unknown_name('setting', key, _keys(Recipe))}")
    value = "" if isinstance(error["input"], Mapping) else f" = {error['input']!r}"
    raise InputError(f"{place}{key}{value}: {error['msg'].removeprefix('Value error, ')}.")


def _override(table: dict[str, Any], overrides: Mapping[str, Any]) -> None:
    known = set(_keys(Recipe))
    # Choices go first, so that they void the recipe's tables and not the user's.
    for key in sorted(
        overrides, key=lambda key: key.rpartition(".")[2] not in (*VOIDED_BY, "population")
    ):
        *sections, name = parts = key.split(".")
        if ".".join(parts[:2]) not in known and parts[0] != "paper_protocol":
            raise unknown_name("setting", key, known)
        section = table
        for part in sections:
            if not isinstance(section.get(part), dict):
                section[part] = {}
            section = section[part]
        value = _named(overrides[key]) if name in CODE_KEYS else overrides[key]
        if section.get(name) != value:
            for dependent in VOIDED_BY.get(name, ()):
                section.pop(dependent, None)
        if name == "population":  # a given one is exact
            section.pop("max_population", None)
        section[name] = value


def _named(value: Any) -> Any:
    """Replace the user's own class, function or model, given from Python, by `module:Name`."""
    if isinstance(value, list | tuple):
        return [_named(one) for one in value]
    if callable(value) or hasattr(value, "module"):
        return references.name_of(value, defined_with=getattr(value, "module", None))
    return value


def _keys(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from _keys(type(field.default), f"{name}.")
        else:
            yield prefix + name
