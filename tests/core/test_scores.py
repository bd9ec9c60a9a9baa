import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from record_fixtures import outcome, scores_of, tally_of
from scipy.special import log_softmax
from sklearn import metrics

from flsuite.outcomes.tally import FINAL_BINS, added, packed, unpacked


@pytest.mark.filterwarnings("ignore")
@given(st.integers(0, 2**32), st.integers(2, 6), st.sampled_from([0.3, 3, 3000]))
def test_summed_counts_give_scikit_learns_scores(seed, classes, scale):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(400) % classes * (rng.random(400) < 0.7))
    logits = scale * (rng.normal(size=(400, classes)) + np.eye(classes)[y])
    logs = log_softmax(logits, axis=1)
    sites = [tally_of(logs[i], y[i], FINAL_BINS) for i in np.split(np.arange(400), [1, 150])]
    ours = scores_of(added(unpacked(packed(site)) for site in sites)).model_dump()

    guess = logs.argmax(axis=1)
    assert ours["confusion"] == metrics.confusion_matrix(y, guess).tolist()
    assert ours["accuracy"] == pytest.approx(metrics.accuracy_score(y, guess))
    assert ours["loss"] == pytest.approx(metrics.log_loss(y, np.exp(logs)))
    odds = [logits[:, k] - np.logaddexp.reduce(np.delete(logits, k, 1), 1) for k in range(classes)]
    for average, suffix in (("weighted", ""), ("macro", "_macro")):
        expected = metrics.precision_recall_fscore_support(y, guess, average=average)[:3]
        assert [ours[name + suffix] for name in ("precision", "recall", "f1")] == pytest.approx(
            expected
        )
        auc = metrics.roc_auc_score(np.eye(classes)[y], np.column_stack(odds), average=average)
        assert ours["auc" + suffix] == pytest.approx(auc, abs=5e-4)


@pytest.mark.parametrize("sites", [1, 4, 400])
def test_no_count_overflows_where_many_rows_share_one_score(sites):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=120_000)
    chance = np.where(rng.random(len(y)) < 0.1 + 0.6 * y, 0.8, 0.3)
    logs = np.log(np.c_[1 - chance, chance])
    each = outcome(2).tallies(logs, y, [len(y) // sites] * sites, 16)
    assert scores_of(added(each)).auc == pytest.approx(metrics.roc_auc_score(y, chance))
    first = slice(len(y) // sites)
    assert scores_of(each[0]).auc == pytest.approx(metrics.roc_auc_score(y[first], chance[first]))


def test_rows_of_one_class_have_no_auc_and_an_impossible_class_a_finite_loss():
    result = scores_of(
        tally_of(np.array([[0.0, -np.inf]] * 3), np.array([1, 1, 1]), 16)
    ).model_dump()
    assert result["auc"] is None
    assert result["accuracy"] == 0
    assert np.isfinite(result["loss"])


@pytest.mark.parametrize("classes", [2, 4])
def test_each_metric_knows_its_bounds_and_which_way_is_better(classes):
    rng, kind = np.random.default_rng(0), outcome(classes)
    y, noise = np.arange(400) % classes, rng.normal(size=(400, classes))
    good, bad = (
        scores_of(tally_of(log_softmax(noise + lift * np.eye(classes)[y], axis=1), y))
        for lift in (3, -9)
    )
    assert kind.headline.key == ("auc" if classes == 2 else "f1_macro")
    for key, metric in kind.metrics.items():
        values = kind.value(good, key), kind.value(bad, key)
        if classes == 2 or key not in ("sensitivity", "specificity"):
            assert metric.gain(*values) > 0, key
            assert metric.bounds[0] <= min(values) <= max(values) <= metric.bounds[1], key
