import numpy as np
import pytest
from record_fixtures import CLASSES, SITES, arm, coefficients, guarantee, record, results
from report.reading import page

from flsuite.report import figures
from flsuite.report.outputs.coefficients import Coefficients
from flsuite.report.statistics.arms import arms_of
from flsuite.store.records import Box

COLUMNS = ["age", "<b>$x^$</b>"]


def one_arm(*runs):
    return arms_of(results(None, arm("a", runs)))[0]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    runs = [record([0.6, 0.7, 0.9, None], seed=seed, columns=COLUMNS) for seed in (0, 1)]
    once = record(0.8, columns=COLUMNS, privacy=guarantee(1))
    return page(results(tmp_path_factory.mktemp("table"), arm("once", [once]), arm("fed", runs)))


def test_coefficients_are_means_over_seeds_of_the_first_and_the_last_round(report):
    once, fed = report.select("#coefficients table")
    assert [th.text for th in once.thead("th")] == ["Final model", "Column", *CLASSES]
    assert [th.text for th in fed.tbody("th")] == [*COLUMNS, "Intercept"]
    shown = [float(td.text.replace("\N{MINUS SIGN}", "-")) for td in fed.tbody("td")]
    first = 1.5 * coefficients(CLASSES, COLUMNS).T
    assert shown == pytest.approx(np.hstack([first, 3 * first]).ravel(), abs=0.005)


def test_a_wide_model_shows_its_largest_coefficients_in_the_tables_order():
    columns = [f"c{k}" for k in range(70)]
    found = Coefficients.of(one_arm(record(columns=columns)))
    sizes = abs(coefficients(CLASSES, columns)).max(axis=0)[:-1]
    kept = [name for name, size in zip(columns, sizes, strict=True) if size >= np.sort(sizes)[6]]
    assert ([name for name, _ in found.rows[:-1]], found.hidden) == (kept, 6)
    assert Coefficients.of(one_arm(record())) is None


def test_only_an_arm_of_several_rounds_has_a_first_confusion_matrix(report):
    shown = {svg["aria-label"]: svg.text for svg in report.select("#confusion svg")}
    assert len(shown) == 3
    assert "60.0" in shown["First round's confusion matrix of fed"]
    assert "90.0" in shown["Confusion matrix of fed"]


def test_the_page_has_four_curves_and_a_box_plot_for_each_column(report):
    curves = [svg["aria-label"].split()[0] for svg in report.select("#rounds svg")]
    assert curves == ["F1", "Loss", "Accuracy", "AUC"]
    assert [caption.text for caption in report.select("#data figcaption")] == COLUMNS


def test_a_score_that_was_not_measured_has_no_curve(tmp_path):
    run = record([0.8, 0.9])
    for entry in run.rounds:
        entry.scores.auc = None
    assert len(page(results(tmp_path, arm("a", [run]))).select("#rounds svg")) == 3


@pytest.mark.filterwarnings("error")
def test_a_box_shows_the_five_numbers_of_each_class_that_has_rows():
    box = Box(column="age", by_class=[None, [1, 2, 4, 7, 11]])
    axes = figures.box_figure(box, CLASSES).axes[0]
    (middle,), (whisker, median) = axes.collections, axes.lines
    assert middle.get_paths()[0].get_extents().intervalx.tolist() == [2, 7]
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
