"""The learning curves of the `final` stage."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxids.report.charts import WIDE, Chart, chart_axes, count_along_x, evenly, fit_error_scale
from jaxids.report.figures import BLUE, INK, SKY, inline_image

_MOST_EPOCHS = 100  # that a line is drawn through


@dataclass(frozen=True)
class TrainingView:
    trained: int
    kept: int  # networks that are in the detector
    charts: list[Chart]


def training_view(stages: dict[str, Any]) -> TrainingView:
    """Chart the validation scores in `stages`, the summaries in `result.json`."""
    final = stages["final"]
    # A greedy ensemble picks among the networks that `final` kept.
    picked = stages.get("ensemble", {}).get("picked", ())
    kept = [one for place, one in enumerate(final["kept"]) if place in picked] or final["kept"]
    charts = [_chart(final, kept, "loss", "loss"), _chart(final, kept, "macro_f1", "macro-F1")]
    return TrainingView(len(final["curves"]), len(kept), charts)


def _chart(final: dict[str, Any], kept: list[int], score: str, name: str) -> Chart:
    curves = [np.array([epoch[score] for epoch in one], float) for one in final["curves"]]
    winner, *others = kept
    styles = dict.fromkeys(range(len(curves)), (INK, 0.9, ":"))
    styles |= dict.fromkeys(others, (SKY, 1.1, "-")) | {winner: (BLUE, 2.0, "-")}
    epoch = final["best_epochs"][winner]
    best = curves[winner][epoch - 1]
    with chart_axes(WIDE, "epoch", name) as axes:
        for network, (colour, width, dashes) in styles.items():
            drawn = evenly(len(curves[network]), _MOST_EPOCHS)
            scores = curves[network][drawn]
            axes.plot(drawn + 1, scores, color=colour, lw=width, ls=dashes, zorder=2 + width)
        axes.plot(epoch, best, "o", color=BLUE, mec="white", ms=8, zorder=5)
        count_along_x(axes)
        if score == "loss":
            fit_error_scale(axes, np.concatenate(curves))
    alt = f"Validation {name} by epoch. The winner was kept at epoch {epoch}, with {best:.4f}."
    return Chart(f"Validation {name}", inline_image(axes, alt))
