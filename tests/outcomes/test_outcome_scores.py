"""The scores of numbers, counts and survival, exact and with noise."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from outcome_fixtures import concordance
from sklearn import metrics

from flsuite.outcomes.kinds import outcome_of
from flsuite.outcomes.metrics import METRICS
from flsuite.outcomes.noisy_sums import SIZE, Tiers
from flsuite.outcomes.scores import Scores
from flsuite.outcomes.tally import added, packed, unpacked
from flsuite.outcomes.verdicts import gain_on_rows, verdict
from flsuite.site.received.gain import gain_of
from flsuite.store.succession import objection

SIZES = st.lists(st.integers(2, 30), min_size=1, max_size=4)
NUMBER, COUNT, SURVIVAL = (outcome_of(kind, ()) for kind in ("number", "count", "survival"))


@given(SIZES, st.integers(-6, 6))
def test_the_sum_of_the_sites_scores_a_number_as_scikit_learn_does(sizes, power):
    rng = np.random.default_rng(sizes)
    y, predicted = rng.normal(5, 1, (2, sum(sizes))) * 10.0**power
    tallies = NUMBER.tallies(predicted[:, None], y, sizes, 1)
    scores = NUMBER.scores(added(unpacked(packed(own)) for own in tallies))
    assert scores.rmse == pytest.approx(metrics.mean_squared_error(y, predicted) ** 0.5)
    assert scores.mae == pytest.approx(metrics.mean_absolute_error(y, predicted))
    assert scores.r2 == pytest.approx(metrics.r2_score(y, predicted))
    assert NUMBER.baseline(scores)["rmse"] == pytest.approx(y.std())


def test_the_loss_of_a_count_is_its_deviance():
    y, means = np.array([0.0, 1, 7]), np.array([0.5, 2, 3])
    scores = COUNT.scores(COUNT.tally(means[:, None], y))
    assert scores.loss == pytest.approx(metrics.mean_poisson_deviance(y, means))


def test_equal_outcomes_have_no_r2():
    assert NUMBER.scores(NUMBER.tally(np.ones((3, 1)), np.full(3, 0.1))).r2 is None


@given(SIZES, st.integers(1, 40))
def test_the_c_index_is_over_the_pairs_within_each_site(sizes, levels):
    rng, rows = np.random.default_rng(sizes), sum(sizes)
    risks, times = rng.integers(levels, size=(2, rows)).astype(float)
    events = rng.integers(2, size=rows)
    tallies = SURVIVAL.tallies(risks[:, None], np.c_[times, events], sizes, 1)
    by_site = np.split(np.c_[risks, times, events], np.cumsum(sizes)[:-1])
    right, pairs = np.sum([concordance(*own.T) for own in by_site], axis=0)
    scores = SURVIVAL.scores(added(tallies))
    assert (scores.c_index, scores.events) == (right / pairs if pairs else None, events.sum())


@pytest.mark.parametrize(
    ("outcome", "tally"),
    [(NUMBER, {"sums": [3, 1, 1, 1, -1, 1]}), (SURVIVAL, {"pairs": [3, 1, 2, 5]})],
)
def test_a_tally_that_no_rows_could_give_is_a_fault(outcome, tally):
    assert outcome.fault_in({k: np.array(own, float) for k, own in tally.items()}, 1)


def test_a_score_is_written_to_four_digits_in_any_unit():
    values = 0.00031416, 3.14159, 9.99999, 314159.3
    assert [*map(METRICS["rmse"].number, values)] == ["0.0003142", "3.142", "10.00", "314159"]


@pytest.mark.parametrize("unit", [1e-7, 1, 1e7])
def test_a_verdict_on_an_error_is_the_same_in_any_unit(unit):
    def found(gain):
        return verdict(gain_on_rows(METRICS["rmse"], gain * unit, 1e-5 * unit, 9, 500, unit))

    assert [found(gain) for gain in (0.1, -0.1, 1e-4)] == ["gains", "loses", "cannot tell"]
    worse, better = (Scores(rows=500, rmse=rmse * unit) for rmse in (1.1, 1))
    assert "does worse" in objection(worse, better, (), None)
    assert objection(better, worse, (), None) is None


@pytest.mark.slow
def test_the_lower_error_and_the_higher_c_index_gain():
    rng = np.random.default_rng(0)
    y = rng.normal(size=200)
    close, far = (y[:, None] + rng.normal(0, noise, (200, 1)) for noise in (0.3, 1.5))
    assert gain_of(NUMBER, close, far, y, None, "rmse").verdict == "gains"
    times = np.c_[np.exp(-y), np.arange(200) % 2]
    assert gain_of(SURVIVAL, far, close, times, None, "c_index").verdict == "loses"


@given(st.lists(st.floats(), min_size=5, max_size=5))
def test_no_model_lets_a_row_add_more_than_the_noise_is_made_for(numbers):
    centre, spread, width, predicted, y = numbers
    sums = Tiers(centre, spread, width).summed(np.array([predicted]), np.array([y]))
    assert np.linalg.norm(sums) <= 1 + 1e-12


def test_with_no_noise_the_bounded_sums_give_the_exact_scores():
    rng, tiers = np.random.default_rng(0), Tiers(9, 2, 200)
    y = 8 + rng.lognormal(0, 1.3, 500)
    predicted = y + rng.standard_t(2, 500)
    found, exact = (
        tiers.scores(tiers.summed(predicted, y), 1e-9),
        NUMBER.tally(predicted[:, None], y),
    )
    for key in ("rows", "rmse", "mae", "r2"):
        assert getattr(found, key) == pytest.approx(getattr(NUMBER.scores(exact), key))


@pytest.mark.slow
@pytest.mark.parametrize("rows", [300, 5000])
def test_the_intervals_of_noisy_scores_hold_the_true_ones(rows):
    rng, tiers, noise, held = np.random.default_rng(rows), Tiers(0, 1, 30), 5.0, []
    truth = {"rmse": 0.6, "mae": 0.6 * (2 / np.pi) ** 0.5, "r2": 0.64}
    for _ in range(300):
        predicted, errors = rng.normal(0, [[0.8], [0.6]], (2, rows))
        noisy = tiers.summed(predicted, predicted + errors) + rng.normal(0, noise, SIZE)
        held.append(
            [low <= truth[k] <= high for k, (low, high) in tiers.intervals(noisy, noise).items()]
        )
    assert np.mean(held, axis=0).min() >= 0.93
