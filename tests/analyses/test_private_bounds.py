"""The epsilon of private analyses: each sum's sensitivity, and the account of the noise."""

from dataclasses import replace

import numpy as np
import pytest
from private_analyses import FORMULAS, Study, patients
from runs import run
from scipy.stats import norm
from trials import study_of, trial

from flclassificationdata.errors import RefusalError
from flclassificationdata.rows import Rows
from flsuite.classifier import SiteContext
from flsuite.privacy.total import exact_sums

HARD = {
    "linear": "pressure ~ arm * stage + log(crp) + age:sex + offset(bmi)",
    "logistic": "ill ~ stage * age + I(bmi^2) + sex - 1",
    "describe": "~ age + log(crp) + stage + I(bmi > 30) | group",
}
ODD = [np.nan, np.inf, -np.inf, 1e300, -1e29, 1e-300, 0, -1, 0.5, 2, 7, 1e6]
SITE = SiteContext("site 0", np.random.default_rng(0))


def asked_in(model):
    """One question of each kind of step, from a run that goes to its end."""
    study, asked = Study(model, HARD[model], "site", 3, epsilon=30), []
    rng = np.random.default_rng(0)
    study.table(columns := patients(rng, 1500)[1], rng, asked.append)
    return {type(step.inner): (step, question) for step, question in asked}, study.rows(columns)


def hostile(question, rng):
    """The same shapes, with values of any size and sign."""
    arrays = {}
    for name, own in question.arrays.items():
        scaled = own * rng.choice([1, -1, 0, 1e-200, 1e-9, 1e12, 1e200], own.shape)
        is_kept = name in ("used", "rare") or rng.random() < 0.5
        arrays[name] = own if is_kept else np.nan_to_num(scaled)
    return replace(question, arrays=arrays)


@pytest.mark.slow
@pytest.mark.parametrize("model", HARD)
def test_no_row_moves_a_sum_by_more_than_its_sensitivity_whatever_is_asked(model):
    (questions, rows), rng = asked_in(model), np.random.default_rng(1)
    assert len(questions) == (5 if model == "describe" else 6)
    for step, honest in questions.values():
        largest = 0
        for attempt in range(40):
            question = hostile(honest, rng) if attempt % 2 else honest
            x = rows.x[rng.integers(len(rows), size=6)]
            is_odd = rng.random(x.shape) < rng.choice([0, 0.15])
            x[is_odd] = rng.choice(ODD, is_odd.sum())
            more, fewer = (
                exact_sums(step.inner, question, Rows(own, np.zeros(len(own), np.int8)), SITE)
                for own in (x, x[1:])
            )
            for name, part in step.layout(question).items():
                moved = np.linalg.norm(np.subtract(more[name], fewer[name])) / part.sensitivity
                assert moved <= 1, (type(step.inner), name)
                largest = max(largest, moved)
        assert largest > 0.99  # so no bound is idle


@pytest.mark.slow
@pytest.mark.parametrize("model", HARD)
def test_a_question_of_another_shape_is_refused_before_any_row_counts(model):
    questions, rows = asked_in(model)
    for step, question in questions.values():
        changes = [{"more": np.zeros(1)}]
        for name, own in question.arrays.items():
            changes += [{name: np.ones((len(rows), *own.shape))}, {name: np.r_[own.ravel(), 1]}]
        for change in changes:
            with pytest.raises(RefusalError, match="does not fit"):
                step.respond(replace(question, arrays=question.arrays | change), rows, SITE)


def delta_of(mu, epsilon):
    """Of a Gaussian mechanism whose means lie `mu` deviations apart (Balle and Wang, 2018)."""
    return norm.cdf(mu / 2 - epsilon / mu) - np.exp(epsilon) * norm.cdf(-mu / 2 - epsilon / mu)


@pytest.mark.slow
@pytest.mark.parametrize("model", HARD)
@pytest.mark.parametrize("noise", ["site", "shared"])
def test_the_noise_on_all_parts_of_all_answers_spends_the_epsilon_and_no_more(model, noise):
    study, rng, asked = Study(model, FORMULAS[model], noise, 3), np.random.default_rng(0), []
    study.table(patients(rng, 8000)[1], rng, asked.append)
    assert len(asked) == len(study.plan.steps) <= 12
    squares = [
        ((part.sensitivity + (part.grid or 0) * np.prod(part.shape) ** 0.5) / part.noise) ** 2
        for step, question in asked
        for part in step.layout(question).values()
    ]
    if noise == "site":
        assert 0.99e-5 < delta_of(sum(squares) ** 0.5, 1) <= 1e-5
    else:  # by Rényi divergence at whole orders (Canonne, Kamath and Steinke, 2020)
        a = np.arange(2, 200)
        each = a * sum(squares) / 2 + np.log1p(-1 / a) - np.log(1e-5 * a) / (a - 1)
        assert 0.99 < each.min() <= 1


@pytest.mark.slow
def test_analyses_and_their_choice_of_categories_share_one_budget_and_quote_no_rare_cell(tmp_path):
    frame = trial(0, 3000)
    frame.loc[0, "stage"], frame.loc[1, "arm"] = "unheard-of", "Aardvark"
    frame.loc[2, "arm"] = "DRUG"
    study = study_of(
        tmp_path, frame, ("describe", "~ stage + age | arm"), ("linear", "weight ~ arm")
    )
    record, folder = run(tmp_path, study, 1, **{"privacy.epsilon": 4, "privacy.repeatable": True})
    first, *others = record.privacy.noise
    assert len(others) == 7 + 10
    mu = sum(own["multiplier"] ** -2 for own in record.privacy.noise) ** 0.5
    assert 0.99e-5 < delta_of(mu, 4) + first["threshold_delta"] <= 1e-5
    stored = (folder / "run.json").read_text().lower()
    assert "unheard" not in stored
    assert "aardvark" not in stored
    table, fit = (own.table for own in record.analyses)
    assert [own.name for own in table.strata] == ["all", "control", "drug"]
    assert [(own.name, own.reference) for own in fit.terms[1:]] == [("arm = drug", "arm = control")]
    assert "choosing categories" in " ".join(record.data.notes)
