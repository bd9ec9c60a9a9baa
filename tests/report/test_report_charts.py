"""The page's charts against matplotlib, and studies too large to show whole."""

import io
import re

import numpy as np
import pytest
from bs4 import BeautifulSoup
from matplotlib.ticker import MaxNLocator
from record_fixtures import arm, coefficients, guarantee, record, results
from report.reading import cells, page

from flsuite.report import charts, figures
from flsuite.report.charts.axis import Axis, padded
from flsuite.report.charts.canvas import LINE_COLOURS
from flsuite.report.charts.svg import inline_svg
from flsuite.report.statistics.arms import arms_of


def one_arm(*runs):
    return arms_of(results(None, arm("a", runs)))[0]


def test_ticks_are_those_that_matplotlib_would_choose():
    rng = np.random.default_rng(0)
    for _ in range(300):
        scale, most = 10.0 ** rng.integers(-6, 9), int(rng.integers(5, 8))
        low, high = sorted(scale * rng.normal(size=2))
        theirs = MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(low, high)
        ticks = Axis.linear(low, high, most).ticks
        assert list(ticks) == pytest.approx([tick for tick in theirs if low <= tick <= high])
        assert [float(label.replace(",", "")) for label in ticks.values()] == list(ticks)


@pytest.mark.parametrize("value", [0, 100, -3e-9, 1e300])
def test_a_constant_lies_in_the_middle_of_its_axis(value):
    axis = Axis.linear(*padded([value, value]), 4)
    assert axis.share(value) == pytest.approx(0.5)
    assert axis.ticks


@pytest.mark.parametrize(("score", "scale"), [("f1", "linear"), ("loss", "log")])
def test_the_page_draws_a_curve_where_matplotlib_does(score, scale):
    arms = [one_arm(record([0.2, 0.9, 0.999]))]
    svg = BeautifulSoup(inline_svg(charts.curve_chart(arms, score), ""), "html.parser")
    path = svg.find("path", fill="none", stroke=LINE_COLOURS[0])["d"]
    figure = figures.curve_figure(arms, score)
    (axes,) = figure.axes
    x, y = axes.transData.transform(axes.lines[0].get_xydata()).T * 72 / figure.dpi
    expected = np.column_stack([x, 72 * figure.get_figheight() - y]).ravel()
    assert axes.get_yscale() == scale
    assert list(map(float, re.findall(r"[\d.]+", path))) == pytest.approx(expected, abs=0.01)


@pytest.mark.filterwarnings("error")
def test_every_figure_can_be_saved_whatever_its_names():
    names = ["_$a^$", "b"]
    plain = one_arm(record([0.5, 0.9], sites=names, classes=names, columns=["x"]))
    drawn = [
        figures.curve_figure([plain]),
        figures.epsilon_figure([plain, one_arm(record(privacy=guarantee(1)))]),
        figures.confusion_figure(plain),
        figures.split_figure(plain.data),
        figures.box_figure(plain.data.boxes[0], names),
        figures.site_loss_figures(plain)["Training loss"],
    ]
    for figure in drawn:
        figure.savefig(file := io.BytesIO(), format="png", dpi=30)
        assert file.getvalue().startswith(b"\x89PNG")
    assert [text.get_text() for text in drawn[-1].legends[0].get_texts()] == names


def test_of_many_classes_the_page_shows_some_and_says_which(tmp_path):
    classes = [f"class {k}" for k in range(400)]
    run = record(sites=["a"], classes=classes, columns=["x"])
    run.scores.confusion[333][7] = 600
    shown = page(results(tmp_path, arm("a", [run])))
    confused = {text.text for text in shown.select("#confusion text")}
    assert {"class 333", "381 others"} <= confused
    assert len(confused) == 20 + 2  # and the axes' names
    strongest = np.argsort(-abs(coefficients(classes, ["x"])[:, 0]))[:9]
    heads = [th.text for th in shown.select("#coefficients thead th")]
    assert heads[2:] == [classes[k] for k in sorted(strongest)]
    for said in ("the most misclassified", "the 9 with the largest", "the 9 largest", "first 30"):
        assert said in shown.text
    bars = charts.split_chart(run.data).marks
    assert max(x for x, _ in bars[-1].polygons[0]) == run.data.sites[0].rows_train


def test_of_many_sites_the_page_shows_the_extremes_and_the_mean_of_all(tmp_path):
    sites = [f"site {k}" for k in range(1000)]
    run = record([0.5, 0.9], sites=sites)
    run.rounds[-1].sites["site 500"].scores.f1 = 0.1  # in place of 0.9
    shown = page(results(tmp_path, arm("a", [run])))
    scores, costs = map(cells, shown.select("#sites table"))
    assert (len(scores), list(scores)) == (100 + 1, list(costs))
    assert next(iter(scores.values())) == {"Site": "site 500", "a": "10.00"}
    assert scores["Mean over sites"]["a"] == costs["Mean over sites"]["F1"] == "85.42"
    assert shown.text.count("Of 1,000 sites, the 50 lowest and the 50 highest") == 3
    assert "30 of 1,000 sites" in shown.select_one("#data svg").text
    band, middle = charts.site_loss_charts(one_arm(run))["Training loss"].marks
    assert middle.points == [(1, 500.5), (2, 250.25)]
    assert band.polygons == [[(1, 1), (2, 0.5), (2, 500), (1, 1000)]]
