"""What the charts of a run's page have in common."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from jaxids.report.figures import new_axes

WIDE, SMALL = (4.6, 2.6), (3.0, 2.1)

# In inches. Fixed, because fitting them to the labels would double the time that a page takes.
_LEFT, _RIGHT, _BOTTOM, _TOP = 0.68, 0.2, 0.45, 0.1
_LOGARITHMIC_FROM = 10


class Chart(NamedTuple):
    title: str
    image: Markup


@contextlib.contextmanager
def chart_axes(size: tuple[float, float], x_label: str, y_label: str) -> Iterator[Axes]:
    width, height = size
    with new_axes(width, height, layout=None) as axes:
        axes.figure.subplots_adjust(
            _LEFT / width, _BOTTOM / height, 1 - _RIGHT / width, 1 - _TOP / height
        )
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.locator_params(nbins=5)
        yield axes


def count_along_x(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))


def fit_error_scale(axes: Axes, errors: ArrayLike) -> None:
    """Go logarithmic where a few bad candidates would flatten the good ones."""
    errors = np.asarray(errors)
    low, high = np.nanmin(errors), np.nanmax(errors)
    if 0 < _LOGARITHMIC_FROM * low < high:
        axes.set_yscale("log")
        label_logarithms(axes.yaxis, high / low)


def label_logarithms(axis: Axis, ratio: float) -> None:
    """Give plain numbers to a logarithmic axis whose ends differ by the factor `ratio`."""
    digits = (1, 2, 5) if ratio < 10 else (1, 3) if ratio < 100 else (1,)
    axis.set_major_locator(LogLocator(subs=digits, numticks=5))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter("{x:g}")


def evenly(count: int, most: int) -> np.ndarray:
    """At most `most` positions out of `count`, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
