import numpy as np
import pytest
from record_fixtures import arm, record, results, scored, tally
from report.reading import cells, page
from sklearn import metrics
from sklearn.calibration import calibration_curve

from flsuite.report import figures, summary_rows
from flsuite.report.statistics.arms import arms_of
from flsuite.server.assessment import assess

CHANCES = np.random.default_rng(0).beta(1, 2, (2, 1500))  # by seed
LABELS = np.random.default_rng(1).binomial(1, CHANCES)


@pytest.fixture
def study(tmp_path):
    runs = [record(seed=seed) for seed in (0, 1)]
    for run, labels, chances in zip(runs, LABELS, CHANCES, strict=True):
        run.rounds[-1].scores = scored(labels, chances)
        assess(run, tally(labels, chances))
    return results(tmp_path, arm("a", runs))


def test_the_curves_are_scikit_learns(study):
    def line(draw):
        return draw(arms_of(study)).axes[0].lines[-1].get_xydata().T

    labels, chances = LABELS.ravel(), CHANCES.ravel()
    auc, precision = metrics.roc_auc_score, metrics.average_precision_score
    assert metrics.auc(*line(figures.roc_figure)) == pytest.approx(auc(labels, chances), abs=0.003)
    area = metrics.auc(*line(figures.precision_recall_figure))
    assert area == pytest.approx(precision(labels, chances), abs=0.01)
    observed, predicted = calibration_curve(labels, chances, n_bins=10)
    assert line(figures.calibration_figure) == pytest.approx(np.array([predicted, observed]))


def test_the_table_of_thresholds_is_exact(study):
    table = cells(page(study).select_one("#thresholds table"))
    for threshold in (0.05, 0.5, 0.8):
        labels, flagged = LABELS.ravel(), CHANCES.ravel() >= threshold
        values, recalls, _, _ = metrics.precision_recall_fscore_support(labels, flagged)
        expected = [f"{100 * v:.1f}" for v in (*recalls[::-1], *values[::-1], flagged.mean())]
        assert list(table[str(threshold)].values())[1:] == expected


def test_the_rates_and_the_trivial_score_follow_the_released_columns(study):
    labels, chances = LABELS[0], CHANCES[0]
    specificity, sensitivity = metrics.recall_score(labels, chances > 0.5, average=None)
    cells = list(summary_rows(study)[0].items())
    last_released = [name for name, _ in cells].index("warning")
    assert cells[last_released + 1 :][:5] == [
        ("sensitivity", pytest.approx(sensitivity)),
        ("specificity", pytest.approx(specificity)),
        ("brier", pytest.approx(metrics.brier_score_loss(labels, chances))),
        ("f1_majority", pytest.approx(metrics.f1_score(labels, 0 * labels, average="weighted"))),
        ("held_out", "test"),
    ]
