"""The table in which a benchmark reports."""

from collections.abc import Iterable, Sequence


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], labels: int = 1) -> None:
    """Print each row as it arrives. All but the first `labels` columns are set to the right."""
    print(f"\n| {' | '.join(headings)} |")
    print("|" + "---|" * labels + "--:|" * (len(headings) - labels), flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
