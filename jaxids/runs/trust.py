"""Stored settings can name code to import, and a run folder may come from a stranger."""

from collections.abc import Iterator, Mapping
from typing import Any

from jaxids.recipes.schema import CODE_KEYS


def code_named_in(settings: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """The dotted key and the value of every `module:Name` in a recipe's table."""
    if isinstance(settings, Mapping):
        for name, value in settings.items():
            yield from code_named_in(value, f"{key}.{name}" if key else name)
    elif isinstance(settings, list | tuple):
        for value in settings:
            yield from code_named_in(value, key)
    elif isinstance(settings, str) and ":" in settings and key.endswith(CODE_KEYS):
        yield key, settings
