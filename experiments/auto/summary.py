"""Tables and a plot of the outcomes: for each dataset and side, a list with one for each seed."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from experiments.markdown import print_table

Outcomes = dict[str, dict[str, list[dict]]]


def summarize(outcomes: Outcomes, optuna_seconds: float, picture: Path) -> None:
    detectors = {data: sides["auto"] for data, sides in outcomes.items() if "auto" in sides}
    _show_detectors(detectors)
    raced = {data: sides for data, sides in outcomes.items() if "optuna" in sides}
    if raced:
        _show_race(raced, optuna_seconds)
        _plot(raced, optuna_seconds, picture)


def _show_detectors(detectors: dict[str, list[dict]]) -> None:
    columns = {
        "Test macro-F1": lambda run: run["test"]["macro_f1"],
        "Less the trees'": lambda run: run["test"]["macro_f1"] - run["baseline"]["macro_f1"],
        "Test log-loss": lambda run: run["test"]["log_loss"],
        "The trees'": lambda run: run["baseline"]["log_loss"],
    }
    print_table(
        ["Data", "Longest run, s", *columns],
        [
            [
                data,
                f"{max(run['seconds'] for run in runs):.0f}",
                *(_interval([*map(column, runs)]) for column in columns.values()),
            ]
            for data, runs in detectors.items()
        ],
    )


def _show_race(outcomes: Outcomes, seconds: float) -> None:
    rows = []
    for data, sides in outcomes.items():
        goals = np.array([run["curve"][-1][1] for run in sides["optuna"]])
        for side, runs in sides.items():
            reached = [
                next((f"{time:.0f}" for time, loss in run["curve"] if loss <= goal), "never")
                for run, goal in zip(runs, goals, strict=True)
            ]
            gaps = [
                [_loss_at(run, share * seconds) for run in runs] - goals for share in (0.2, 0.5)
            ]
            candidates = np.mean([run["candidates"] for run in runs])
            rows.append(
                [
                    data,
                    side,
                    f"{candidates:.0f}",
                    _interval(goals),
                    ", ".join(reached),
                    *map(_interval, gaps),
                ]
            )
    headings = [
        "Data",
        "Side",
        "Candidates",
        "Optuna's test log-loss",
        "Seconds to reach it, by seed",
    ]
    print_table([*headings, "Above it at a fifth of the time", "At half"], rows)


def _plot(outcomes: Outcomes, seconds: float, picture: Path) -> None:
    figure = Figure((4 * len(outcomes), 3), layout="constrained")
    panels = figure.subplots(1, len(outcomes), squeeze=False)[0]
    for panel, (data, sides) in zip(panels, outcomes.items(), strict=True):
        for side, runs in sides.items():
            times = np.arange(min(seconds, *(run.get("seconds", seconds) for run in runs)))
            panel.plot(
                times, [np.mean([_loss_at(run, t) for run in runs]) for t in times], label=side
            )
        panel.set(title=data, xlabel="seconds", ylabel="test log-loss of the best so far")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")
    figure.savefig(picture)


def _loss_at(run: dict, seconds: float) -> float:
    return next((loss for time, loss in reversed(run["curve"]) if time <= seconds), np.nan)


def _interval(values: Sequence[float]) -> str:
    """The mean, and with several seeds the half-width of its 95% interval."""
    if len(values) == 1:
        return f"{values[0]:.4f}"
    return f"{np.mean(values):.4f} ± {stats.t.ppf(0.975, len(values) - 1) * stats.sem(values):.4f}"
