import numpy as np
import pytest
from record_fixtures import CLASSES, SITES, arm, coefficients, record, results
from report.reading import cells, page

from flsuite.report import figures
from flsuite.report.statistics.arms import arms_of
from flsuite.store.records import Box

COLUMNS = ["age", "<b>$x^$</b>"]


def one_arm(*runs):
    return arms_of(results(None, arm("a", runs)))[0]


def shown_coefficients(tmp_path, *runs):
    rows = cells(page(results(tmp_path, arm("a", runs))).select_one("#coefficients table"))
    numbers = {name: list(row.values())[1:] for name, row in rows.items()}
    return {name: [float(v.replace("−", "-")) for v in own] for name, own in numbers.items()}


def test_of_two_classes_the_coefficients_are_the_final_log_odds_over_seeds(tmp_path):
    runs = [record([0.6, 0.7, 0.9, None], seed=seed, columns=COLUMNS) for seed in (0, 1)]
    ham, spam = 1.5 * 3 * coefficients(CLASSES, COLUMNS)[:, :-1]
    shown = shown_coefficients(tmp_path, *runs)
    assert [shown[name][0] for name in COLUMNS] == pytest.approx(spam - ham, abs=0.005)


def test_a_wide_model_shows_its_largest_coefficients_first(tmp_path):
    columns = [f"c{k}" for k in range(70)]
    shown = shown_coefficients(tmp_path, record(columns=columns, classes="abc"))
    true = coefficients("abc", columns)[:, :-1]
    largest = np.argsort(-abs(true).max(axis=0))[:12]
    assert list(shown) == [columns[k] for k in largest]
    assert np.array(list(shown.values())) == pytest.approx(true.T[largest], abs=0.005)


def test_a_confusion_matrix_is_of_the_final_round_or_of_the_first():
    fed = one_arm(record([0.6, 0.7, 0.9, None]))
    drawn = (figures.confusion_figure(fed, first=first).axes[0] for first in (True, False))
    assert [axes.texts[0].get_text() for axes in drawn] == ["60.0", "90.0"]


def test_a_score_that_was_not_measured_has_no_curve(tmp_path):
    run = record([0.8, 0.9])
    for entry in run.rounds:
        entry.scores.loss = None
    (curve,) = page(results(tmp_path, arm("a", [run]))).select("#rounds figure")
    assert curve["aria-label"] == "F1 % by round"


@pytest.mark.filterwarnings("error")
def test_a_box_shows_the_five_numbers_of_each_class_that_has_rows():
    box = Box(column="age", by_class=[None, [1, 2, 4, 7, 11]])
    axes = figures.box_figure(box, CLASSES).axes[0]
    (middle,), (whisker, median) = axes.patches, axes.lines
    assert middle.get_bbox().intervalx.tolist() == [2, 7]
    assert (list(whisker.get_xdata()), median.get_xydata().tolist()) == ([1, 11], [[4, 1]])


def test_each_sites_losses_are_means_over_the_seeds_that_measured_them():
    both = one_arm(record([0.5, None, 0.9]), record([0.7, 0.8, 0.9], seed=1))
    training, held_out = (f.axes[0].lines[1] for f in figures.site_loss_figures(both).values())
    assert training.get_xydata() == pytest.approx(np.array([[1, 2.5], [2, 1.5], [3, 2.5 / 3]]))
    assert held_out.get_ydata() == pytest.approx([0.41, 0.21, 0.11])
    assert not figures.site_loss_figures(one_arm(record()))


def test_a_local_site_shows_the_loss_of_its_own_model():
    runs = [record([0.5, 0.6 + k / 10], mode="local", site=site) for k, site in enumerate(SITES)]
    _, held_out = figures.site_loss_figures(one_arm(*runs)).values()
    finals = [line.get_ydata()[-1] for line in held_out.axes[0].lines]
    assert finals == pytest.approx([0.4, 0.31, 0.22])
