"""The charts of the searching stages: convergence, diversity and each hyper-parameter."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxids.report import swarm
from jaxids.report.charts import (
    SMALL,
    WIDE,
    Chart,
    chart_axes,
    count_along_x,
    evenly,
    fit_error_scale,
    label_logarithms,
)
from jaxids.report.figures import BLUE, GREY, INK, VERMILION, inline_image
from jaxids.report.record import Record
from jaxids.terminal import shown

_MOST_GENERATIONS, _MOST_POINTS = 250, 1000  # that a chart draws
_MOST_CHOICES = 6  # so few numbers, if they repeat, are drawn as choices and not on a scale
_CROWD = 150  # more points than this are drawn small and faint
_LEADERS = 5


@dataclass(frozen=True)
class SearchView:
    stage: str
    settings: dict[str, Any]
    generations: int
    statuses: dict[str, int]
    untuned_fitness: float | None
    progress: list[Chart]
    hyperparameters: list[Chart]
    sampled: int | None  # how many candidates those charts draw, if not all
    leaders: dict[str, list[Any]]  # each value of the best distinct candidates


def search_view(record: Record, stage: str) -> SearchView:
    trials, settings = record.trials[stage], record.manifest.recipe[stage]
    summary = record.result["stages"].get(stage, {}) if record.result else {}
    untuned = summary.get("untuned_fitness")
    searched = swarm.searched_columns(trials, settings)
    finished = trials[trials["status"] == "ok"].sort_values("fitness", kind="stable")
    scored = pd.concat([finished, trials[trials["status"] == "stopped"].sort_values("fitness")])

    progress, hyperparameters, leaders = [], [], {}
    if len(finished):
        progress.append(_convergence_chart(swarm.convergence(finished), untuned))
    if searched:
        progress.append(_diversity_chart(swarm.diversity(trials, searched)))
    if len(finished) and searched and stage == "tune":
        drawn = scored.iloc[evenly(len(scored), _MOST_POINTS)]
        hyperparameters = [
            _fitness_chart(drawn, name, is_logarithmic)
            for name, is_logarithmic in searched.items()
            if drawn[name].notna().any()
        ]
        leaders = _leaders(finished, list(searched))
    return SearchView(
        stage=stage,
        settings=settings,
        generations=trials["generation"].nunique(),
        statuses=trials["status"].value_counts().to_dict(),
        untuned_fitness=untuned,
        progress=progress,
        hyperparameters=hyperparameters,
        sampled=_MOST_POINTS if len(scored) > _MOST_POINTS else None,
        leaders=leaders,
    )


def _leaders(ranked: pd.DataFrame, names: list[str]) -> dict[str, list[Any]]:
    """A swarm ends as near-copies of its best point, so those that round alike count as one."""
    top = ranked.head(_MOST_POINTS)
    is_copy = top[names].map(lambda one: one if isinstance(one, str) else f"{one:.2g}").duplicated()
    best = top.loc[~is_copy, ["fitness", "generation", *names]].head(_LEADERS)
    return best.dropna(axis=1, how="all").to_dict("list")


def _convergence_chart(history: pd.DataFrame, untuned: float | None) -> Chart:
    history = history.iloc[evenly(len(history), _MOST_GENERATIONS)]
    generations, best = history.index, history["best"]
    with chart_axes(WIDE, "generation", "fitness") as axes:
        axes.fill_between(generations, history["low"], history["high"], color=GREY, alpha=0.3, lw=0)
        axes.plot(generations, history["median"], color=GREY, lw=1.2, marker=".", markevery=[-1])
        axes.step(generations, best, where="post", color=BLUE, lw=2, marker="o", markevery=[-1])
        if untuned is not None:
            axes.axhline(untuned, color=VERMILION, lw=1.2, ls="--")
        count_along_x(axes)
        fit_error_scale(axes, history.to_numpy())
    alt = (
        f"The best fitness so far, from {best.iloc[0]:.4g} in generation {generations[0]} "
        f"to {best.iloc[-1]:.4g} in generation {generations[-1]}."
    )
    return Chart("Convergence", inline_image(axes, alt))


def _diversity_chart(diversity: pd.Series) -> Chart:
    diversity = diversity.iloc[evenly(len(diversity), _MOST_GENERATIONS)]
    with chart_axes(WIDE, "generation", "distance between candidates") as axes:
        axes.plot(diversity.index, diversity, color=INK, lw=1.6, marker="o", markevery=[-1])
        axes.update_datalim([(diversity.index[0], 0)])
        count_along_x(axes)
    alt = (
        f"The distance between candidates, from {diversity.iloc[0]:.2f} in the first generation "
        f"to {diversity.iloc[-1]:.2f} in the last."
    )
    return Chart("Swarm diversity", inline_image(axes, alt))


def _fitness_chart(drawn: pd.DataFrame, name: str, is_logarithmic: bool) -> Chart:
    """`drawn` begins with the best candidate."""
    best = drawn.iloc[0]
    rows = drawn.dropna(subset=name)
    size, alpha = (3.5, 0.5) if len(rows) > _CROWD else (5.0, 0.9)
    with chart_axes(SMALL, "", "fitness") as axes:
        places = _place_along_x(axes, rows[name], is_logarithmic)
        for status, marker, colour, edge in (("stopped", "x", GREY, 1), ("ok", "o", BLUE, 0)):
            chosen = rows["status"] == status
            points = (places[chosen], rows["fitness"][chosen])
            axes.plot(*points, marker, c=colour, mew=edge, ms=size, alpha=alpha, rasterized=True)
        if best.name in rows.index:
            axes.plot(places[0], best["fitness"], "*", color=VERMILION, ms=13, mec="white", mew=0.7)
        # Every panel has the same scale, whichever candidates it shows.
        axes.update_datalim([(places[0], end) for end in drawn["fitness"].agg(["min", "max"])])
        fit_error_scale(axes, drawn["fitness"])
    alt = f"Fitness against {name}. The best candidate's value: {shown(best[name], '.5g')}."
    return Chart(name, inline_image(axes, alt))


def _place_along_x(axes: Axes, values: pd.Series, is_logarithmic: bool) -> np.ndarray:
    """Set the x axis up for `values`, and return where each one goes."""
    repeats = values.nunique() <= min(_MOST_CHOICES, len(values) / 3)
    if swarm.is_quantity(values) and not repeats:
        ratio = values.max() / values.min() if is_logarithmic else 1
        if ratio > 5:
            axes.set_xscale("log")
            label_logarithms(axes.xaxis, ratio)
        return values.to_numpy()
    codes, choices = pd.factorize(values, sort=True)
    width = max(4, 28 // len(choices))  # letters that fit under a choice
    labels = [
        textwrap.fill(choice, width, max_lines=3, placeholder="\N{HORIZONTAL ELLIPSIS}")
        if isinstance(choice, str)
        else format(choice, ".3g" if choice % 1 else ".0f")
        for choice in choices
    ]
    axes.set_xticks(range(len(choices)), labels)
    axes.set_xlim(-0.5, len(choices) - 0.5)
    return codes + np.random.default_rng(0).uniform(-0.25, 0.25, len(codes))
