"""The tables at the end of a search, and of an evaluation."""

from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import Console
from rich.table import Table

from jaxids.api import Result
from jaxids.recipes.durations import format_duration
from jaxids.terminal import plain, shown, table

_METRICS = {
    "accuracy": "accuracy",
    "macro_f1": "macro-F1",
    "macro_precision": "macro precision",
    "macro_recall": "macro recall",
    "detection_rate": "detection rate",
    "false_positive_rate": "false-positive rate",
    "auc": "AUC",
    "mcc": "MCC",
    "log_loss": "log loss",
}
_LISTED_MEMBERS = 6


def show_result(result: Result) -> None:
    summary, console = result.summary, Console()
    console.print(plain(summary["data"]), style="bold", soft_wrap=True)
    if summary["protocol"] == "paper":
        console.print("Under the paper's protocol: leaks may inflate these scores.", style="yellow")
    winner = [(name, shown(value, ".4g")) for name, value in summary["best"].items()]
    console.print("", table((f"best {summary['model']}", "value"), range(1, 2), winner))

    parts = {"validation": "validation", "test": "test", "trees, test": "baseline"}
    console.print("", score_table({title: summary[key] for title, key in parts.items()}))
    if others := _members(summary["members"]) + _rivals(summary["rivals"]):
        console.print("", table(("on the test rows", "accuracy", "macro-F1"), range(1, 3), others))
    console.print()
    for remark in _remarks(summary):
        console.print(plain(remark), soft_wrap=True)
    took = format_duration(summary["seconds"]["total"])
    console.print(
        plain(f"Took {took}. The detector is in {result.folder / 'detector'}"),
        soft_wrap=True,
    )


def score_table(columns: Mapping[str, Mapping[str, Any]]) -> Table:
    """The main metrics, with a column for each set of them."""
    rows = [
        (title, *(shown(one[key]) for one in columns.values())) for key, title in _METRICS.items()
    ]
    return table(("", *columns), range(1, len(columns) + 1), rows)


def _members(members: list[dict[str, Any]]) -> list[tuple[str, ...]]:
    """The heaviest voters of an ensemble, and one line for the rest."""
    ranked = sorted(members, key=lambda one: -one["weight"]) if len(members) > 1 else []
    listed = len(ranked) if len(ranked) <= _LISTED_MEMBERS else _LISTED_MEMBERS - 1
    rows = [_headline(f"{_title(m)}, weight {m['weight']:.2f}", m["test"]) for m in ranked[:listed]]
    if rest := ranked[listed:]:
        rows.append((f"{len(rest)} more, weight {sum(m['weight'] for m in rest):.2f}", "", ""))
    return rows


def _rivals(rivals: Mapping[str, Mapping[str, float]]) -> list[tuple[str, ...]]:
    return [_headline(name, scores) for name, scores in rivals.items()]


def _title(member: Mapping[str, Any]) -> str:
    return member.get("model", "network") if member["kind"] == "network" else member["kind"]


def _headline(name: str, scores: Mapping[str, float]) -> tuple[str, ...]:
    return name, shown(scores["accuracy"]), shown(scores["macro_f1"])


def _remarks(summary: Mapping[str, Any]) -> Iterator[str]:
    if rate := summary.get("max_fpr"):
        validation, test = summary["validation"], summary["test"]
        yield (
            f"At --max-fpr {rate:g} the validation detection rate is "
            f"{shown(validation['detection_rate'])}, and the test false-positive rate is "
            f"{shown(test['false_positive_rate'])}. The trees have no threshold."
        )
    if rejected := summary.get("rejected_extension"):
        kept = summary["validation_score"]
        measure = "fitness" if rejected["fitness"] != kept["fitness"] else "loss"
        yield (
            f"The longer search's detector validated worse ({measure} {rejected[measure]:.4g} "
            f"against {kept[measure]:.4g}), so the earlier one was kept."
        )
