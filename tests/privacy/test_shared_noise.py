"""The size and the accounts of shared noise. Masks and crashes have tests of their own."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from opacus.accountants import RDPAccountant
from opacus.accountants.analysis.rdp import compute_rdp
from runs import plan_of, settings_of
from scipy import sparse, stats
from scipy.special import logsumexp

from flclassificationdata.errors import InputError, RefusalError
from flclassificationdata.rows import Rows, Schema
from flsuite.classifier import Question, SiteContext
from flsuite.privacy.entropy import Entropy
from flsuite.settings import PrivacySettings

SHARED = {"data": {"name": "enron"}, "privacy": {"epsilon": 1.0, "noise": "shared"}}
WORDS = Schema(("ham", "spam"), "sparse", 4096, norm=1.0)
ROWS = Rows(sparse.csr_array(np.eye(8, 4096, dtype=np.float32)), np.arange(8) % 2)


def plan_for(model, schema=WORDS, **changes):
    return plan_of(SHARED, schema, model={"name": model}, **changes)


def site(peers):
    return SiteContext("a", np.random.default_rng(0), peers=peers)


@pytest.mark.parametrize(("sites", "colluders"), [(2, 1), (6, 1), (6, 3), (20, 0)])
def test_the_shares_of_the_honest_sites_make_the_whole_noise(sites, colluders):
    plan, question = plan_for("naive-bayes", privacy={"colluders": colluders}), Question(1, {})
    step, (release,) = plan.steps[1], plan.releases
    part, exact = step.layout(question)["sums"], plan.classifier.answer(question, ROWS, None)
    answers = [step.respond(question, ROWS, site(sites)).arrays["sums"] for _ in range(sites)]
    assert answers[0].dtype == np.int64
    noises = part.grid * np.array(answers) - exact.arrays["sums"]
    # The sums have 98% of the budget and a sensitivity of 1, plus what rounding adds.
    needed = release.multiplier * (1 + part.grid * math.sqrt(2 * 4096)) / math.sqrt(0.98)
    assert part.noise == pytest.approx(needed)
    assert needed < 1.02 * release.multiplier / math.sqrt(0.98)
    assert noises[colluders:].sum(axis=0).std() == pytest.approx(needed, rel=0.04)
    assert noises.sum(axis=0).std() == pytest.approx(part.noise_of_sum(sites), rel=0.04)


@pytest.mark.parametrize("peers", [0, 1, 2])
def test_no_share_is_drawn_outside_a_large_enough_masked_sum(peers):
    step = plan_for("naive-bayes", privacy={"colluders": 2}).steps[1]
    with pytest.raises(RefusalError, match="masked sum of more than 2 sites"):
        step.respond(Question(1, {}), ROWS, site(peers))


@pytest.mark.parametrize("variance", [30.0, 1e6, 4e12])
def test_the_sampler_is_skellam_at_any_variance(variance):
    entropy = Entropy(PrivacySettings(repeatable=True), np.random.default_rng(0))
    draws = entropy.skellam(variance, (40_000,))
    assert draws.var() == pytest.approx(variance, rel=0.03)
    law = (
        stats.skellam(variance / 2, variance / 2)
        if variance < 100
        else stats.norm(0, variance**0.5)
    )
    edges = np.round(np.linspace(-2.5, 2.5, 12) * variance**0.5) + 0.5
    expected = np.diff([0, *law.cdf(edges), 1]) * len(draws)
    assert stats.chisquare(np.bincount(np.searchsorted(edges, draws)), expected).pvalue > 0.001


def test_noise_that_is_not_repeatable_ignores_the_seed():
    one, other = (Entropy(PrivacySettings(), np.random.default_rng(0)) for _ in range(2))
    assert (one.skellam(1e6, (50,)) != other.skellam(1e6, (50,))).any()


@pytest.mark.slow
@given(st.integers(1, 6), st.integers(2, 12), st.floats(200, 600))
def test_skellams_renyi_divergence_keeps_to_the_bound_that_the_margin_rests_on(shift, order, v):
    values = np.arange(-400, 401)
    p, q = (stats.skellam.logpmf(values - move, v / 2, v / 2) for move in (0, shift))
    divergence = logsumexp(order * p + (1 - order) * q) / (order - 1)
    assert divergence <= order * shift**2 / (2 * v) * (1 + 2.5 / v)


@pytest.mark.slow
@given(st.integers(1, 12), st.integers(2, 12), st.floats(200, 600), st.floats(0.01, 0.9))
def test_sampled_skellam_keeps_to_the_gaussians_bound_both_ways(shift, order, v, rate):
    values = np.arange(-400, 401)
    without, shifted = (stats.skellam.logpmf(values - move, v / 2, v / 2) for move in (0, shift))
    mixed = np.logaddexp(np.log1p(-rate) + without, np.log(rate) + shifted)
    multiplier = (v / (1 + 2.5 / v)) ** 0.5 / shift
    bound = compute_rdp(q=rate, noise_multiplier=multiplier, steps=1, orders=float(order))
    for p, q in [(mixed, without), (without, mixed)]:
        assert logsumexp(order * p + (1 - order) * q) / (order - 1) <= bound + 1e-12


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_moves_a_large_sum_by_at_most_half_a_step(monkeypatch, dtype):
    monkeypatch.setattr(Entropy, "skellam", lambda _, variance, shape: np.zeros(shape, np.int64))
    step = plan_for("naive-bayes").steps[1]
    part = step.layout(Question(1, {}))["sums"]
    exact = np.random.default_rng(0).uniform(0, 1e5, part.shape).astype(dtype)
    steps = step.noised(exact, part, Entropy(PrivacySettings(), None), site(3))
    assert np.abs(steps * part.grid - exact).max() <= 0.501 * part.grid


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Optimal order")
@pytest.mark.parametrize("epsilon", [0.3, 1.0, 10.0])
@pytest.mark.parametrize(
    ("model", "schema"),
    [
        ("naive-bayes", WORDS),
        ("logistic", WORDS),
        ("forest", Schema(("a", "b"), "dense", 5)),
        ("lstm", Schema(("a", "b"), "sequences", 20)),
    ],
)
def test_opacus_finds_the_budget_kept_and_used(model, schema, epsilon):
    plan, accountant = plan_for(model, schema, privacy={"epsilon": epsilon}), RDPAccountant()
    accountant.history = [(r.multiplier, r.sampling_rate, r.steps) for r in plan.releases]
    assert sum(release.steps for release in plan.releases) == len(plan.steps)
    assert 0.98 * epsilon < accountant.get_epsilon(1e-5, alphas=range(2, 200)) <= epsilon


@pytest.mark.filterwarnings("ignore:Optimal order")
@pytest.mark.parametrize("copies", [1, 2])
def test_opacus_finds_the_budget_kept_and_used_by_the_scores(copies):
    """A row at one site is either scored or trained on. A row at two may be both."""
    plan = plan_for("naive-bayes", privacy={"scores": "noisy", "sites_per_row": copies})
    steps, accountant = [plan.steps[2]] if copies == 1 else plan.steps.values(), RDPAccountant()
    accountant.history = [
        (part.noise / (copies * step.inner.layout(None)[name].sensitivity), 1, 1)
        for step in steps
        for name, part in step.layout(None).items()
    ]
    assert 0.95 < accountant.get_epsilon(1e-5, alphas=range(2, 200)) <= 1


def test_a_row_at_two_sites_is_a_group():
    one, two = (plan_for("naive-bayes", privacy={"sites_per_row": k}) for k in (1, 2))
    assert two.releases[0].multiplier == pytest.approx(2 * one.releases[0].multiplier)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"secagg": True}, 'needs secagg = "pairwise"'),
        ({"secagg": False}, 'needs secagg = "pairwise"'),
        ({"privacy": {"steps": 2}}, "a second step would"),
        ({"privacy": {"updates": "local"}}, "a second step would"),
        ({"privacy": {"colluders": 6}}, "6, and it needs 7"),
        ({"privacy": {"mechanism": "update"}}, "other than 'record'"),
    ],
)
def test_what_would_bare_a_share_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        settings_of(SHARED, model={"name": "logistic"}, **changes)


def test_it_brings_pairwise_masks_and_a_baseline_does_without_it():
    assert settings_of(SHARED, model={"name": "logistic"}).secagg == "pairwise"
    central = settings_of(SHARED, model={"name": "logistic"}, mode="central")
    assert (central.secagg, central.privacy.noise) == (False, "site")
