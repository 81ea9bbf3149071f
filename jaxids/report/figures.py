"""Matplotlib charts as images inside a page, without pyplot."""

import base64
import contextlib
import io
import re
import threading
import warnings
from collections.abc import Iterator
from typing import Any, Literal

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, ORANGE, SKY = "#0072b2", "#d55e00", "#009e73", "#e69f00", "#56b4e9"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, "#cc79a7", SKY, "#222222")
GREY, INK = "#9aa4af", "#46505c"

_STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.labelcolor": INK,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 9,
    "grid.color": "#e8ecf0",
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "jaxids",  # the same chart gives the same bytes
    "text.parse_math": False,  # `$x$` is somebody's name for a class
    "xtick.color": INK,
    "ytick.color": INK,
}
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
# Matplotlib's settings belong to the whole process.
_SETTINGS_LOCK = threading.RLock()


@contextlib.contextmanager
def styled() -> Iterator[None]:
    """Draw in the pages' style, whatever the user's matplotlibrc says, and then restore that."""
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with _SETTINGS_LOCK, matplotlib.rc_context(defaults | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


@contextlib.contextmanager
def new_axes(
    width: float = 4.4, height: float = 3.0, layout: Literal["constrained"] | None = "constrained"
) -> Iterator[Axes]:
    """Yield the axes of a new figure, sized in inches. Text drawn in the block stays literal.

    That includes the formulas on a logarithmic axis, so give such an axis a plain formatter.
    Pass `legend` its handles and labels, or it skips a label that begins with an underscore.
    """
    with styled():
        yield Figure((width, height), layout=layout).add_subplot()


def inline_image(axes: Axes, alt: str) -> Markup:
    """The figure of `axes` as an `<img>` element that holds its own SVG."""
    drawing = io.StringIO()
    figure = axes.get_figure(root=True)
    assert figure is not None
    with styled():
        figure.savefig(drawing, format="svg", metadata=_NO_METADATA, dpi=200)
    svg = _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", drawing.getvalue())
    encoded = base64.b64encode(svg.encode(errors="replace")).decode()
    return Markup('<img alt="{}" src="data:image/svg+xml;base64,{}">').format(alt, encoded)
