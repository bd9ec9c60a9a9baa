from pathlib import Path

import dp_accounting as dp
import numpy as np
import pytest
from opacus.accountants import PRVAccountant
from runs import run, settings_of

from flclassificationdata.errors import InputError, RefusalError
from flclassificationdata.rows import Rows, Schema
from flsuite.classifier import SiteContext, Total, family
from flsuite.data.loading import load_dataset
from flsuite.privacy.client_level import bounded
from flsuite.privacy.guarantee import guarantee
from flsuite.privacy.plan import Plan
from flsuite.report.officer import parties
from flsuite.report.officer.case import Case
from flsuite.server import cohorts
from flsuite.server.run import new_record
from flsuite.site.approval.policy import Policy
from flsuite.store.ledgers import ledgers_of

STUDY = {
    "data": {"name": "breast-cancer", "clients": 400},
    "model": {"name": "logistic"},
    "privacy": {"unit": "client", "epsilon": 4.0},
    "cohort": 40,
    "rounds": 20,
}
CLIENTS = [f"site-{number}" for number in range(400)]
WORDS = Schema(("ham", "spam"), "sparse", 5000)  # they need no survey


def plan_of(schema=WORDS, **changes):
    settings = settings_of(STUDY, **changes)
    return Plan(family("logistic").build(settings, schema, CLIENTS))


def first_question(plan):
    state = plan.classifier.start(np.random.default_rng(0))
    return state, plan.steps[1].question(state, 1)


@pytest.mark.slow
def test_the_draws_are_poisson_and_opacus_finds_the_same_epsilon():
    plan = plan_of(privacy={"repeatable": True})
    sizes = [len(cohorts.cohort(plan.classifier.settings, CLIENTS, n)) for n in range(2000)]
    assert np.mean(sizes) == pytest.approx(40, abs=0.6)
    assert np.var(sizes) == pytest.approx(40 * 0.9, rel=0.15)
    (release,), accountant = plan.central.releases, PRVAccountant()
    accountant.history = [(release.multiplier, np.mean(sizes) / 400, 20)]
    assert accountant.get_epsilon(1e-5) == pytest.approx(4, abs=0.06)


def test_the_seed_does_not_tell_the_cohort():
    settings = settings_of(STUDY)
    assert cohorts.cohort(settings, CLIENTS, 1) != cohorts.cohort(settings, CLIENTS, 1)


def test_masked_cohorts_have_a_fixed_size_and_the_account_for_that():
    plan = plan_of(secagg=True)
    assert {len(cohorts.cohort(plan.classifier.settings, CLIENTS, n)) for n in range(20)} == {40}
    noise = dp.GaussianDpEvent(plan.central.releases[0].multiplier)
    accountant = dp.rdp.RdpAccountant(range(2, 33), dp.NeighboringRelation.REPLACE_ONE)
    accountant.compose(dp.SampledWithoutReplacementDpEvent(400, 40, noise), 20)
    assert 3.95 < accountant.get_epsilon(1e-5) <= 4
    assert "replaced" in plan.central.unit


@pytest.mark.parametrize("secagg", [False, True])
def test_the_guarantee_names_what_masks_take_from_it(secagg):
    plan = plan_of(secagg=secagg, faults={"poison": 0.1})
    settings = plan.classifier.settings
    record = new_record(settings, Path("run"))
    given = record.privacy = guarantee(plan, load_dataset(settings))
    assert ("who else is in its cohort" in given.trusted) == secagg
    assert ("does not hold against a site" in parties._site(Case.of(record))) == secagg
    assert any("poisoned" in what for what in given.excludes) == secagg


@pytest.mark.parametrize(("secagg", "sensitivity"), [(False, 3.0), (True, 6.0)])
def test_the_server_adds_the_accounted_noise_and_divides_by_a_constant(secagg, sensitivity):
    plan = plan_of(secagg=secagg, privacy={"clip": 3.0}, faults={"dropout": 0.25})
    state, question = first_question(plan)
    layout = plan.steps[1].layout(question)
    std = plan.central.releases[0].multiplier * sensitivity / 30
    for answers in (0, 40):
        total = Total.of({"change": np.full(layout["change"].shape, 60.0)}, layout, answers)
        weights = plan.steps[1].update(state, question, total).model["weights"]
        assert weights.mean() == pytest.approx(2, abs=std / 18)
        assert weights.std() == pytest.approx(std, rel=0.04)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_no_client_moves_any_sum_by_more_than_the_noise_covers(seed):
    rng = np.random.default_rng(seed)
    plan = plan_of(load_dataset(settings_of(STUDY)).schema)
    count, size = [1, 3, 200][seed % 3], [1.0, 1e30][seed // 3]
    rows = Rows((size * rng.normal(size=(count, 30))).astype("f4"), rng.integers(0, 2, count))
    state = plan.classifier.start(rng)
    for number, release in zip(plan.steps, plan.central.releases, strict=False):
        step = plan.steps[number]
        layout = step.layout(question := step.question(state, number))
        with np.errstate(all="ignore"):
            answer = step.respond(question, rows, SiteContext("", rng)).arrays
        total = Total.of(answer, layout, 1)
        noise = plan.central.noised(total, layout, number).noise
        for sent in (answer, bounded({name: 1e3 * a for name, a in answer.items()}, layout)):
            reach = sum(np.sum((sent[name] / noise[name]) ** 2) for name in layout) ** 0.5
            assert reach <= 1 / release.multiplier
        state = step.update(state, question, total)
    assert number == 1


@pytest.mark.slow
def test_a_run_learns_keeps_to_its_budget_and_names_no_cohort(tmp_path):
    record, folder = run(tmp_path, STUDY, faults={"dropout": 0.2}, evaluate_every=20)
    assert record.scores.accuracy > 0.75
    given, accountant = record.privacy, dp.pld.PLDAccountant(value_discretization_interval=1e-3)
    for release in given.noise:
        noise = dp.GaussianDpEvent(release["multiplier"])
        event = dp.PoissonSampledDpEvent(release["sampling_rate"], noise)
        accountant.compose(event, int(release["steps"]))
    assert 3.9 < accountant.get_epsilon(given.delta) <= given.epsilon == 4
    assert given.trusted.startswith("the server, which sees each client's update")
    assert "divides by 32" in given.sampling
    trained = {n for r in record.rounds for n, site in r.sites.items() if site.train_cpu_s}
    assert {(entry.drawn, entry.answered) for entry in record.rounds} == {(None, None)}
    assert trained == {absence.site for absence in record.absences} == {"all clients"}
    assert not list(ledgers_of(folder.parents[1]).glob("*.sqlite"))


@pytest.mark.parametrize("demand", [{"max_epsilon": 100.0}, {"lifetime_epsilon": 100.0}])
def test_a_site_does_not_count_on_the_servers_noise(demand):
    plan = plan_of(secagg=True)
    settings = plan.classifier.settings
    assert (plan.epsilon, plan.releases) == (None, ())
    with pytest.raises(RefusalError, match="does not keep to an epsilon"):
        Policy(**demand).check(settings, load_dataset(settings), plan.epsilon)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mode": "central"}, "no sum over clients"),
        ({"model.name": "naive-bayes"}, "takes no gradient steps"),
        ({"strategy": "median"}, "plain sum of updates"),
        ({"audit": True}, "canaries are rows"),
        ({"quorum": 10}, "every round counts"),
        ({"privacy.mechanism": "record"}, "a mechanism of its own"),
        ({"privacy.noise": "shared"}, "other than 'record'"),
        ({"privacy.scores": "noisy"}, "exact row count"),
        ({"privacy.sampling_rate": 0.1}, "has no effect"),
    ],
)
def test_what_the_account_does_not_cover_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        settings_of(STUDY, **changes)
