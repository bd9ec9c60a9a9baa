"""The plots, and studies too large to show whole."""

import io

import numpy as np
import pytest
from record_fixtures import arm, coefficients, guarantee, record, results
from report.reading import cells, page

from flsuite.report import figures
from flsuite.report.charts.forest import Mark, forest_figure
from flsuite.report.outputs import plots
from flsuite.report.statistics.arms import arms_of


def one_arm(*runs):
    return arms_of(results(None, arm("a", runs)))[0]


def test_a_forest_plot_fills_the_dots_whose_interval_is_on_one_side():
    found = {"a": (1, (0.5, 1.5)), "b": (-1, (-3, 1)), "c": (2, (2, 2))}
    marks = [Mark(name, value, ends, "#0072b2") for name, (value, ends) in found.items()]
    (axes,) = forest_figure(marks, "", "", null=0).axes
    _, intervals, filled, hollow = axes.lines
    assert intervals.get_xdata().reshape(3, 3)[:, :2].tolist() == [[0.5, 1.5], [-3, 1], [2, 2]]
    assert (list(filled.get_xdata()), list(hollow.get_xdata())) == ([1], [-1, 2])
    places = {text.get_text(): text.get_position()[1] for text in axes.texts}
    assert hollow.get_ydata() == pytest.approx([places["b"], places["c"]])


@pytest.mark.parametrize("score", ["f1", "loss"])
def test_the_plots_of_a_wide_study_share_their_axes(score):
    ends = [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.999]
    wide = (arm(f"a{k}", [record([0.1] * (k + 1) + [end])]) for k, end in enumerate(ends))
    first, second = (f.axes[0] for f in plots.by_round(arms_of(results(None, *wide)), score))
    assert (first.get_xlim(), first.get_ylim()) == (second.get_xlim(), second.get_ylim())
    assert first.get_yscale() == second.get_yscale() == {"f1": "linear", "loss": "log"}[score]
    drawn = np.concatenate([line.get_ydata() for line in (*first.lines, *second.lines)])
    assert first.get_ylim()[0] < drawn.min() < drawn.max() < first.get_ylim()[1]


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
    (axes,) = figures.confusion_figure(one_arm(run)).axes
    confused = [label.get_text() for label in axes.get_yticklabels()]
    assert (len(confused), confused[-2:]) == (20, ["class 333", "381 others"])
    strongest = np.argsort(-abs(coefficients(classes, ["x"])[:, 0]))[:10]
    heads = [th.text for th in shown.select("#coefficients thead th")]
    assert heads[1:] == [f"“{classes[k]}”" for k in sorted(strongest)]
    for said in ("the 10 with the largest", "the 10 largest"):
        assert said in shown.text
    (others,) = figures.split_figure(run.data).axes[0].containers[-1]
    assert others.get_x() + others.get_width() == run.data.sites[0].rows_train


def test_of_many_sites_the_page_shows_the_extremes_and_the_mean_of_all(tmp_path):
    sites = [f"site {k}" for k in range(1000)]
    run = record([0.5, 0.9], sites=sites)
    run.rounds[-1].sites["site 500"].scores.f1 = 0.1  # in place of 0.9
    shown = page(results(tmp_path, arm("a", [run])))
    scores = cells(shown.select_one("#sites table"))
    assert (len(scores), scores["Mean over sites"]["a"]) == (100 + 1, "85.42")
    assert next(iter(scores.values())) == {"Site": "site 500", "a": "10.00"}
    assert shown.text.count("Of 1,000 sites, the 50 lowest and the 50 highest") == 3
    assert "30 of 1,000 sites" in figures.split_figure(run.data).axes[0].get_title("left")
    (axes,) = figures.site_loss_figures(one_arm(run))["Training loss"].axes
    assert axes.lines[0].get_xydata().tolist() == [[1, 500.5], [2, 250.25]]
    band = {tuple(point) for point in axes.collections[0].get_paths()[0].vertices}
    assert band == {(1, 1), (2, 0.5), (2, 500), (1, 1000)}
