"""A study's box plots and convergence bands."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from jaxids.report.charts import Chart
from jaxids.report.figures import BLUE, INK, PALETTE, inline_image, new_axes
from jaxids.study.folder import Index
from jaxids.study.tables import Outcomes

Curve = list[tuple[int, float]]

_WIDTH = 5.2
_INCHES_A_VARIANT = 0.24
_LONGEST_LABEL = 36


def box_plots(cells: pd.DataFrame, metric: str) -> Iterator[Chart]:
    for dataset, own in cells.dropna(subset=metric).groupby("dataset", sort=False):
        scores = {name: rows[metric] for name, rows in own.groupby("variant", sort=False)}
        with new_axes(_WIDTH, 0.8 + _INCHES_A_VARIANT * len(scores)) as axes:
            axes.boxplot(
                list(scores.values()),
                tick_labels=list(map(_label, scores)),
                orientation="horizontal",
                showfliers=False,
                medianprops={"color": INK},
            )
            places = [place for place, one in enumerate(scores.values(), 1) for _ in one]
            axes.plot(pd.concat(scores.values()), places, ".", color=BLUE, alpha=0.6)
            axes.invert_yaxis()
            axes.set_xlabel(metric)
        title = f"{dataset}: {metric}"
        yield Chart(title, inline_image(axes, f"{title} of each variant, with a dot for each seed"))


def convergence_bands(index: Index, outcomes: Outcomes) -> Iterator[Chart]:
    curves: dict[tuple[str, str], dict[str, list[Curve]]] = defaultdict(lambda: defaultdict(list))
    for place in index.places:
        outcome = outcomes[place.cell]
        for stage, curve in outcome.curves.items() if outcome else ():
            if curve:
                curves[place.dataset, stage][place.variant].append(curve)
    for (dataset, stage), by_variant in curves.items():
        # Variants that shared the stage have the same curves, which the first stands for.
        distinct: dict[str, list[Curve]] = {}
        for name, seeds in by_variant.items():
            if seeds not in distinct.values():
                distinct[name] = seeds
        yield _bands(f"{dataset}: {stage}", distinct)


def _bands(title: str, by_variant: dict[str, list[Curve]]) -> Chart:
    styles = itertools.cycle(itertools.product(("-", "--", ":"), PALETTE))
    with new_axes(_WIDTH, 2.8 + _INCHES_A_VARIANT * len(by_variant) / 2) as axes:
        lines = []
        for seeds, (dashes, colour) in zip(by_variant.values(), styles, strict=False):
            best = pd.DataFrame(map(dict, seeds)).T.sort_index().ffill()
            low, median, high = best.quantile([0.25, 0.5, 0.75], axis=1).to_numpy()
            axes.fill_between(best.index, low, high, color=colour, alpha=0.12, linewidth=0)
            marker = "." if len(best) == 1 else ""
            lines += axes.plot(best.index, median, linestyle=dashes, marker=marker, color=colour)
        axes.set(xlabel="evaluations", ylabel="best validation fitness")
        labels = list(map(_label, by_variant))
        axes.figure.legend(lines, labels, loc="outside lower center", ncols=2)
    return Chart(title, inline_image(axes, f"{title}: the best fitness against evaluations"))


def _label(name: object) -> str:
    text = str(name)
    return text if len(text) <= _LONGEST_LABEL else f"…{text[1 - _LONGEST_LABEL :]}"
