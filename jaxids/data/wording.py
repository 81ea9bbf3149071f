"""Small phrases that notes and error messages share."""

from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    """`1 row`, `1,200 rows`."""
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"


def listed(names: Iterable[str], limit: int = 12) -> str:
    """Join names with commas, cutting a long list short."""
    names = list(names)
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
