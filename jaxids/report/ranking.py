"""ROC and precision-recall curves of each class against the rest, from the test rows' answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from jaxids.report.charts import Chart, chart_axes, evenly
from jaxids.report.figures import GREY, PALETTE, inline_image
from jaxids.report.record import reading

_SIZE = (4.6, 3.2)
_QUARTERS = np.linspace(0, 1, 5)
_THRESHOLDS = 80  # from a class's own rows, and as many from the others


class Pen(NamedTuple):
    colour: str
    dashes: tuple[float, ...] = ()  # so that colour is not all that tells two curves apart


_DASHES = ((), (4, 1.5), (1, 1), (4, 1.2, 1, 1.2), (7, 1.5), (2, 2), (6, 1, 1, 1, 1, 1))
_PENS = tuple(map(Pen, PALETTE, _DASHES))
_NAMED_OF_MANY = 5  # where there are more classes than pens


class Curve(NamedTuple):
    """The rates at falling thresholds, from no row flagged to every row."""

    false_positive_rate: np.ndarray
    recall: np.ndarray
    precision: np.ndarray
    average_precision: float


@dataclass(frozen=True)
class RankingView:
    average_precision: dict[str, float]
    pens: dict[str, Pen]  # of the weakest classes; the others are grey
    charts: list[Chart]


def ranking_view(predictions: Path, classes: Sequence[str]) -> RankingView:
    curves = _read_curves(predictions, classes)
    average_precision = {name: curve.average_precision for name, curve in curves.items()}
    weakest_first = sorted(curves, key=average_precision.__getitem__)
    named = weakest_first if len(curves) <= len(_PENS) else weakest_first[:_NAMED_OF_MANY]
    pens = dict(zip(named, _PENS, strict=False))
    charts = [_roc_chart(curves, pens), _precision_chart(curves, pens)] if curves else []
    return RankingView(average_precision, pens, charts)


def one_against_rest(is_own: np.ndarray, scores: np.ndarray) -> Curve:
    """Exact points of the curves, at a bounded number of thresholds."""
    own, others = np.sort(scores[is_own]), np.sort(scores[~is_own])

    def flagged(thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hits = len(own) - own.searchsorted(thresholds)
        return hits, len(others) - others.searchsorted(thresholds)

    hits, false_alarms = flagged(own)
    average_precision = float(np.mean(hits / (hits + false_alarms)))

    # False alarms are drawn on a logarithmic axis, so the first few need the most points.
    rarest = np.geomspace(1, len(others), _THRESHOLDS).round().astype(int)
    at = np.concatenate([own[evenly(len(own), _THRESHOLDS)], others[-rarest]])
    hits, false_alarms = flagged(np.union1d(at, np.nextafter(at, np.float32(np.inf)))[::-1])
    precision = np.where(hits + false_alarms, hits / np.maximum(hits + false_alarms, 1), 1)
    return Curve(false_alarms / len(others), hits / len(own), precision, average_precision)


def _read_curves(path: Path, classes: Sequence[str]) -> dict[str, Curve]:
    """A class has curves if some of the test rows are its own, and some are not."""
    columns = {name: f"probability_{name}" for name in classes}
    with reading(path):
        answers = pd.read_parquet(
            path, columns=["label", *columns.values()], read_dictionary=["label"]
        )
    curves = {}
    for name, column in columns.items():
        is_own = (answers["label"] == name).to_numpy()
        if is_own.any() and not is_own.all():
            curves[name] = one_against_rest(is_own, answers[column].to_numpy())
    return curves


def _roc_chart(curves: dict[str, Curve], pens: dict[str, Pen]) -> Chart:
    rates = np.concatenate([curve.false_positive_rate for curve in curves.values()])
    decades = int(np.clip(-np.log10(rates[rates > 0].min()).round(), 1, 4))
    with chart_axes(_SIZE, "false-positive rate (logarithmic)", "recall") as axes:
        for name, curve in curves.items():
            _draw(axes, curve.false_positive_rate, curve.recall, pens.get(name))
        ticks = [0, *10.0 ** np.arange(-decades, 1)]
        axes.set_xscale("symlog", linthresh=ticks[1], linscale=0.7)
        axes.set_xticks(ticks, [f"{100 * tick:g}%" for tick in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set(xlim=(-0.1 * ticks[1], 1), ylim=(-0.02, 1.02), yticks=_QUARTERS)
    alt = "Recall against the false-positive rate for each class. The table above gives each AUC."
    return Chart("ROC", inline_image(axes, alt))


def _precision_chart(curves: dict[str, Curve], pens: dict[str, Pen]) -> Chart:
    with chart_axes(_SIZE, "recall", "precision") as axes:
        for name, curve in curves.items():
            _draw(axes, curve.recall, curve.precision, pens.get(name), "steps-pre")
        axes.set(xlim=(-0.01, 1.01), xticks=_QUARTERS, ylim=(-0.02, 1.02), yticks=_QUARTERS)
    alt = "Precision against recall for each class. The table above gives each average precision."
    return Chart("Precision and recall", inline_image(axes, alt))


def _draw(
    axes: Axes, x: np.ndarray, y: np.ndarray, pen: Pen | None, steps: str = "default"
) -> None:
    if pen is None:
        axes.plot(x, y, color=GREY, lw=0.7, drawstyle=steps, zorder=1.9)
    else:
        axes.plot(x, y, color=pen.colour, lw=1.6, dashes=pen.dashes, drawstyle=steps)
