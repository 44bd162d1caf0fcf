from itertools import combinations

import pytest
from helpers import make_run
from matplotlib.text import Text

import uosr_cli as uosr
from uosr_cli.render.figures import layout, style
from uosr_cli.render.figures.style import Palette

ELEVEN = "msp energy entropy knn:k=1,5 sirc fs-knns max-logit mahalanobis margin kl-matching"


@pytest.fixture(scope="module")
def column_figures():
    report = uosr.evaluate(make_run(), ELEVEN.split(), details=True)
    return uosr.figures(report, size=(3.5, 3))


def words(axes):
    """The title, axis labels and tick labels that are drawn around one panel."""
    texts = [t for t in axes.get_children() if isinstance(t, Text) and t not in axes.texts]
    for axis in (axes.xaxis, axes.yaxis):
        low, high = sorted(axis.get_view_interval())
        ticks = zip(axis.get_majorticklocs(), axis.get_majorticklabels())
        texts += [axis.label, *(text for place, text in ticks if low <= place <= high)]
    return [text for text in texts if text.get_text() and text.get_visible()]


def misfits(figure):
    texts = [*figure.texts, *(text for axes in figure.axes for text in words(axes))]
    boxes = {part: part.get_window_extent() for part in (*texts, *figure.legends, *figure.axes)}
    canvas = figure.bbox.padded(0.5)
    outside = [part for part, box in boxes.items() if canvas.count_contains(box.corners()) < 4]
    pairs = combinations(boxes, 2)
    return outside + [(a, b) for a, b in pairs if boxes[a].padded(-1).overlaps(boxes[b])]


def test_every_figure_fits_a_column(column_figures):
    assert " ".join(sorted(column_figures)) == (
        "det distributions fusion inw-against-ood oscr ranking reliability "
        "risk-coverage roc roc-osr sweep-knn-k uosr-against-osr"
    )
    for name, figure in column_figures.items():
        assert list(figure.get_size_inches()) == [3.5, 3], name
        assert not misfits(figure), name
        assert sum(axes.get_position().size.prod() for axes in figure.axes) > 0.3, name
        assert min(text.get_fontsize() for text in words(figure.axes[0])) >= 6.5, name


def test_eleven_methods_are_all_shown(column_figures):
    assert len(column_figures["distributions"].axes) == 11
    (legend,) = column_figures["roc"].legends
    assert len({line.get_color() for line in legend.get_lines()}) == 11
    assert not any("…" in text.get_text() for text in legend.get_texts())


def test_colours_differ_and_follow_the_name():
    names = ["msp", "knn (t,v,r)", *(f"own-{number}" for number in range(11))]
    palette = Palette(names)
    assert len({palette.line(name)["color"] for name in names}) == 13
    assert palette.dot("knn (t,v,r)") == Palette(["knn"]).dot("knn")
    assert all(palette.dot(name) == Palette(names[::-1]).dot(name) for name in names)


def test_long_text_wraps_and_its_dollars_stay_text():
    text = layout.wrapped(style.label("costs of $5 and " + "$x" * 20, 99), 0.8, 7)
    assert text.startswith("costs of \\$5 and\n")
    assert text.count("$") == text.count("\\$")
    assert style.text_width(text, 7) <= 0.8
