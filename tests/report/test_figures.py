import matplotlib

from jaxids.report.figures import inline_image, new_axes
from tests.report.support import AWKWARD_NAMES, texts_in


def bar_chart(names):
    with new_axes() as axes:
        axes.barh(names, range(len(names)))
    return inline_image(axes, '"><script>')


def test_names_in_a_chart_stay_text():
    names = [*AWKWARD_NAMES, r"$\unknown$"]
    image = bar_chart([*names, "bell\a"])
    assert {*names, "bell\N{REPLACEMENT CHARACTER}"} <= set(texts_in(image))
    assert "<script>" not in image


def test_the_users_settings_neither_change_a_chart_nor_are_changed():
    plain = bar_chart(["a"])
    with matplotlib.rc_context({"text.usetex": True, "figure.facecolor": "black"}):
        before = matplotlib.rcParams.copy()
        assert bar_chart(["a"]) == plain
        assert dict.__eq__(matplotlib.rcParams, before)
