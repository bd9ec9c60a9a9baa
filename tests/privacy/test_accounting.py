"""The noise that a run derives, recomputed with Opacus's accountants."""

import math

import numpy as np
import pytest
from opacus.accountants import PRVAccountant
from runs import BAYES, LSTM, plan_of
from scipy import optimize, stats

from flclassificationdata.rows import Schema
from flsuite.classifier import Question
from flsuite.privacy.accounting import Release

pytestmark = pytest.mark.filterwarnings("ignore")

MAIL = Schema(("ham", "spam"), "sequences", 20)
TABLE = Schema(("a", "b"), "dense", 3)
ANY = Question(1, {})


def opacus_epsilon(plan, times=1):
    accountant = PRVAccountant()
    accountant.history = [(r.multiplier, r.sampling_rate, r.steps * times) for r in plan.releases]
    error = plan.privacy.epsilon / 200
    return accountant.get_epsilon(plan.privacy.delta, eps_error=error) - error


def exact_epsilon(mu, delta):
    """Of a Gaussian mechanism whose signal is `mu` deviations, straight from the definition."""

    def excess(epsilon):
        tail = math.exp(epsilon + stats.norm.logcdf(-mu / 2 - epsilon / mu))
        return stats.norm.cdf(mu / 2 - epsilon / mu) - tail - delta

    return optimize.brentq(excess, 0, mu**2 + 10 * mu)


@pytest.mark.slow
@pytest.mark.parametrize(
    "privacy",
    [
        {"epsilon": 1.0},
        {"epsilon": 0.1, "delta": 1e-7},
        {"epsilon": 8.0, "sampling_rate": 0.2, "steps": 5},
        {"epsilon": 2.0, "sampling_rate": 1.0},
        {"epsilon": 1.0, "sites_per_row": 2},
    ],
)
def test_dp_sgd_spends_the_budget_and_no_more(privacy):
    plan = plan_of(LSTM, MAIL, rounds=30, privacy=privacy | {"updates": "local"})
    assert plan.releases[0].steps == 30 * plan.privacy.steps
    spent = opacus_epsilon(plan, privacy.get("sites_per_row", 1))
    assert 0.99 * privacy["epsilon"] < spent < 1.001 * privacy["epsilon"]
    assert plan.epsilon == privacy["epsilon"]


@pytest.mark.slow
@pytest.mark.parametrize("epsilon", [0.01, 0.3, 1.0, 10.0, 1000.0])
@pytest.mark.parametrize("sites_per_row", [1, 3])
def test_every_noisy_part_of_a_one_shot_model_is_paid_for(epsilon, sites_per_row):
    plan = plan_of(BAYES, TABLE, privacy={"epsilon": epsilon, "sites_per_row": sites_per_row})
    assert list(plan.steps) == [0, 1]  # the ranges cost a survey
    parts = [part for step in plan.steps.values() for part in step.layout(ANY).values()]
    mu = math.sqrt(sites_per_row * sum((part.sensitivity / part.noise) ** 2 for part in parts))
    assert exact_epsilon(mu, 1e-5) == pytest.approx(epsilon, rel=1e-6)
    if epsilon in (0.3, 1.0):
        assert opacus_epsilon(plan, sites_per_row) == pytest.approx(epsilon, rel=0.005)


@pytest.mark.slow
@pytest.mark.parametrize("epsilon", [0.001, 0.01, 100.0, 1000.0, 1e9])
def test_dp_sgd_takes_extreme_budgets(epsilon):
    (release,) = plan_of(LSTM, MAIL, privacy={"epsilon": epsilon}).releases
    (usual,) = plan_of(LSTM, MAIL, privacy={"epsilon": 1.0}).releases
    assert np.sign(release.multiplier - usual.multiplier) == np.sign(1 - epsilon)


def test_the_published_update_mechanism_is_far_from_its_nominal_epsilon():
    privacy = {"mechanism": "update", "epsilon": 0.3, "clip": 1.0}
    deviation = 0.005 * math.sqrt(2 * math.log(1.25e5)) / 0.3
    plan = plan_of(LSTM, MAIL, rounds=30, privacy=privacy)
    assert plan.epsilon == pytest.approx(exact_epsilon(math.sqrt(30) * 2 / deviation, 1e-5))
    assert plan.epsilon > 1000


@pytest.mark.slow
def test_dp_sgd_and_the_surveys_before_it_share_one_budget():
    plan = plan_of(
        BAYES | {"model": {"name": "logistic"}}, TABLE, privacy={"epsilon": 1.0, "updates": "local"}
    )
    assert [release.steps for release in plan.releases] == [1, 1, 60 * plan.privacy.steps]
    assert opacus_epsilon(plan) == pytest.approx(1.0, rel=0.005)


def test_a_partition_that_puts_a_row_at_two_sites_is_composed_over_them():
    changes = {"data": {"partition": "label-pairs"}, "privacy": {"epsilon": 1.0}}
    assert opacus_epsilon(plan_of(BAYES, TABLE, **changes), 2) == pytest.approx(1.0, rel=0.005)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["naive-bayes", "logistic"])
@pytest.mark.parametrize("copies", [2, 3])
def test_scores_take_a_share_where_one_site_may_score_a_row_that_another_trains_on(model, copies):
    privacy = {"epsilon": 1.0, "sites_per_row": copies, "scores": "noisy"}
    plan = plan_of(BAYES | {"model": {"name": model}}, TABLE, privacy=privacy)
    assert sum(release.steps for release in plan.releases) == len(plan.steps)
    counts = plan.steps[plan.classifier.rounds + 1].layout(ANY)["counts"]
    assert Release(counts.noise / counts.sensitivity) in plan.releases
    assert opacus_epsilon(plan, copies) == pytest.approx(1.0, rel=0.005)


def test_scores_cost_training_nothing_where_a_row_is_at_one_site():
    exact, noisy = (
        plan_of(BAYES, TABLE, privacy={"epsilon": 1.0, "scores": own}) for own in ("exact", "noisy")
    )
    assert noisy.releases == exact.releases
    counts = noisy.steps[2].layout(ANY)["counts"]
    assert exact_epsilon(counts.sensitivity / counts.noise, 1e-5) == pytest.approx(1.0, rel=1e-6)


@pytest.mark.slow
def test_pooled_copies_of_a_row_are_a_group():
    changes = {"mode": "central", "privacy": {"epsilon": 1.0, "sites_per_row": 3}}
    sums = plan_of(BAYES, TABLE, **changes)
    mu = 3 * math.sqrt(sum(release.multiplier**-2 for release in sums.releases))
    assert exact_epsilon(mu, 1e-5) == pytest.approx(1.0)

    (release,) = plan_of(LSTM, MAIL, **changes).releases
    accountant = PRVAccountant()
    accountant.history = [(release.multiplier, release.sampling_rate, release.steps)]
    one_copy = accountant.get_epsilon(1e-5 / (3 * math.exp(2 / 3)), eps_error=0.002) - 0.002
    assert 3 * one_copy == pytest.approx(1.0, rel=0.005)


@pytest.mark.slow
def test_a_larger_epsilon_never_gets_more_noise_for_a_pooled_group():
    def multiplier(epsilon):
        privacy = {"epsilon": epsilon, "sites_per_row": 2}
        return plan_of(LSTM, MAIL, mode="central", privacy=privacy).releases[0].multiplier

    multipliers = [multiplier(epsilon) for epsilon in (8.0, 20.0, 60.0, 500.0)]
    assert multipliers == sorted(multipliers, key=lambda value: -round(value, 2))
