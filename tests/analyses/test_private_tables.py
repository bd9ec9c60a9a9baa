"""What private analyses give: intervals that hold, or else the reason for none."""

import re
from collections import defaultdict

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from private_analyses import FORMULAS, SLOPES, Study, judged, patients
from real_sites import TABLE, Sites
from runs import run
from trials import study_of, tables, trial, with_analyses

from flclassificationdata.errors import ApprovalError, InputError, RunError

pytestmark = pytest.mark.slow
SEEDED = {"privacy.epsilon": 8.0, "privacy.repeatable": True}


def table_of(model, formula, rows, change=dict):
    rng = np.random.default_rng(0)
    columns = patients(rng, rows)[1]
    study = Study(model, formula, "shared", 3)
    return study.table(columns | change(columns), rng)


def faults(fit):
    assert all((own.std_error is None) == bool(own.fault) for own in fit.terms)
    return {own.name: own.fault for own in fit.terms if own.fault}


@pytest.mark.parametrize("model", ["logistic", "linear", "describe"])
def test_intervals_cover_where_noise_is_much_of_the_error(model):
    study, covers = Study(model, FORMULAS[model], "site", 3), defaultdict(list)
    for seed in range(150):
        rng = np.random.default_rng([7, seed])
        for kind, _, own in judged(model, study.table(patients(rng, 4500)[1], rng)):
            covers[kind].append(own)
    assert len(covers) == 1 + (model == "describe")
    for own in covers.values():
        assert len(own) > 800
        assert 0.93 <= np.mean(own) <= 0.97


@pytest.mark.parametrize("model", ["logistic", "linear"])
def test_with_hardly_any_noise_the_fit_is_the_exact_one(model):
    rng = np.random.default_rng(0)
    x, columns = patients(rng, 4000)
    fit = Study(model, FORMULAS[model], "site", 3, epsilon=1e4).table(columns, rng)
    kind, y = (sm.OLS, "pressure") if model == "linear" else (sm.Logit, "ill")
    exact = kind(columns[y], x).fit()
    assert np.abs(([own.estimate for own in fit.terms] - exact.params) / exact.bse).max() < 0.1
    assert [own.std_error for own in fit.terms] == pytest.approx(exact.bse, rel=0.06)


@pytest.mark.parametrize("model", ["logistic", "linear"])
def test_too_few_rows_get_no_estimate_and_the_number_that_is_enough(model):
    fit = table_of(model, FORMULAS[model], 800)
    assert set(faults(fit).values()) == {"too few rows"}
    assert len(faults(fit)) == 6
    assert fit.rounds == 1
    assert not any(own.estimate for own in fit.terms)
    needed = int(re.search(r"needs about ([\d,]+) rows", fit.warnings[0])[1].replace(",", ""))
    assert not faults(table_of(model, FORMULAS[model], needed))
    assert faults(table_of(model, FORMULAS[model], needed // 2))


def test_a_long_tail_of_the_outcome_does_not_move_the_estimates():
    study, misses = Study("linear", "cost ~ arm", "shared", 3), []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        arm = rng.integers(2, size=10_000)
        cost = (1 + arm) * rng.lognormal(0, 1.5, len(arm))
        terms = study.table({"arm": arm, "cost": cost}, rng).terms
        misses += [(terms[1].estimate - np.exp(1.125)) / terms[1].std_error]
    assert abs(np.mean(misses)) < 0.4
    assert np.std(misses) < 1.3


def test_less_noise_does_not_take_the_intervals_of_a_skewed_outcome_away():
    for epsilon in (1, 4, 20):
        rng = np.random.default_rng(epsilon)
        study = Study("skewed", FORMULAS["skewed"], "shared", 3, epsilon=epsilon)
        assert not faults(study.table(patients(rng, 5000)[1], rng))


def test_a_rare_level_is_named_and_the_other_terms_keep_their_intervals():
    def change(own):
        return {"stage": np.where(np.arange(len(own["arm"])) < 40, 0, 1 + own["arm"])}

    fit = table_of("linear", "pressure ~ stage + age", 8000, change)
    assert faults(fit) == {"stage = 1": "too rare"}
    assert "A level needs" in fit.warnings[-1]
    level = next(own for own in fit.terms if own.name == "stage = 3")
    assert level.reference == "stage = 2"
    assert abs(level.estimate - SLOPES["linear"][1]) < 3 * level.std_error


@pytest.mark.parametrize(
    ("model", "formula", "change", "expected"),
    [
        ("linear", "pressure ~ age + bmi + arm", lambda c: {"bmi": c["age"] / 2}, "collinear"),
        ("logistic", "ill ~ age + bmi + arm", lambda c: {"bmi": c["age"] / 2}, "collinear"),
        ("logistic", "ill ~ age + bmi", lambda c: {"ill": c["age"] > 55}, "separated"),
        ("linear", "pressure ~ age + bmi", lambda c: {"age": 0 * c["age"] + 50}, "collinear"),
    ],
)
def test_a_model_that_the_rows_do_not_settle_gets_a_named_fault_and_no_interval(
    model, formula, change, expected
):
    fit = table_of(model, formula, 12_000, change)
    assert len(faults(fit)) == len(fit.terms)
    assert faults(fit)["age"] == expected
    assert "'age'" in fit.warnings[0]


def test_a_level_without_events_is_left_out():
    fit = table_of(
        "logistic", "ill ~ stage", 12_000, lambda c: {"ill": c["ill"] & (c["stage"] != 1)}
    )
    assert faults(fit)["stage = 2"] == "too rare"
    assert "separated" in fit.warnings[-1]
    assert "intercept" not in faults(fit)


def test_a_mean_without_a_range_is_withheld_where_the_noise_hides_its_scale():
    def cells(table):
        return [own.lines[0].cells[0] for own in table.variables]

    few = table_of("describe", "~ age + crp", 300)
    assert [bool(own.interval) for own in cells(few)] == [True, False]
    assert 'data.ranges = ["crp=LOW..HIGH"]' in few.warnings[0]
    rare = table_of("describe", "~ crp", 9000, lambda c: {"crp": 1.0 * (np.arange(9000) < 20)})
    assert cells(rare)[0].mean is None
    assert "one value" in rare.warnings[0]
    tiny = table_of("describe", "~ sex | group", 60)
    assert cells(tiny)[0].share is None
    assert "needs about" in tiny.warnings[0]


def test_a_study_without_ranges_or_categories_lies_near_the_pooled_rows(tmp_path):
    frame = trial(1, 9000)
    formulas = ["weight ~ arm * age + log(cost) + year + site", "ill ~ arm + age + I(trace * 1e9)"]
    analyses = [*zip(("linear", "logistic"), formulas, strict=True), ("describe", "~ weight | arm")]
    *fits, summary = tables(tmp_path, frame, *analyses, **SEEDED)
    for fit, (model, formula) in zip(fits, analyses, strict=False):
        exact = (smf.ols if model == "linear" else smf.logit)(
            formula.replace("log", "np.log"), frame
        ).fit()
        assert fit.errors == "noise"
        assert not faults(fit)
        assert not any(own.own for own in fit.terms)
        term = next(own for own in fit.terms if own.name == "age")
        assert abs(term.estimate - exact.params["age"]) < 2 * term.std_error < 4 * exact.bse["age"]
        assert fit.dropped == pytest.approx(len(frame) - exact.nobs, abs=150)
    number, gap = summary.variables[0].lines
    cell, weight = number.cells[0], frame.weight
    assert cell.interval[0] < weight.mean() < cell.interval[1]
    assert cell.sd == pytest.approx(weight.std(), rel=0.1)
    assert cell.quartiles == pytest.approx(weight.quantile([0.25, 0.5, 0.75]).tolist(), abs=1)
    assert gap.cells[0].share == pytest.approx(0.05, abs=0.02)


def test_a_person_counts_once_however_many_rows_they_have(tmp_path):
    persons = trial(2, 3000).dropna().assign(patient=lambda own: own.index)
    analysis = "linear", "weight ~ arm"
    (once,) = tables(tmp_path, persons.drop(columns="patient"), analysis, **SEEDED)
    repeated = persons.loc[persons.index.repeat(4)]
    (fit,) = tables(tmp_path, repeated, analysis, data={"person": "patient"}, **SEEDED)
    assert fit.rows == pytest.approx(len(persons), abs=100)
    assert "counts once" in fit.notes[1]
    assert fit.terms[1].std_error == pytest.approx(once.terms[1].std_error, rel=0.15)


@pytest.mark.parametrize(
    ("analysis", "data", "message"),
    [
        (("describe", "~ age | site"), {}, "no site has a column"),
        (("describe", "~ age"), {"ranges": ["age=0..60"]}, "outside 0..60"),
        (("linear", "age ~ factor(cost)"), {}, r'data.categories = \["cost=FIRST"'),
    ],
)
def test_what_could_get_no_interval_is_refused(tmp_path, analysis, data, message):
    with pytest.raises((InputError, RunError), match=message):
        run(tmp_path, study_of(tmp_path, trial(0, 40), analysis, **data), 1, **SEEDED)


@pytest.mark.parametrize("noise", ["site", "shared"])
def test_real_sites_approve_once_and_a_repeated_or_resumed_run_spends_nothing_more(tmp_path, noise):
    sites, frame = Sites(tmp_path, ["east", "north", "west"]), trial(3, 6000)
    for name, rows in frame.groupby("site"):
        rows[["arm", "age", "ill", "weight"]].to_csv(path := tmp_path / f"{name}.csv", index=False)
        sites.hold(name, path)
    data = {"remote": "table", "sites": sites.names, "categories": ["arm=control", "arm=drug"]}
    data["ranges"] = ["age=18..100", "weight=0..300"]
    study = {key: TABLE[key] for key in ("engine", "superlink")} | {"data": data}
    study |= {"privacy": {"epsilon": 4.0, "noise": noise}}
    analyses = ("logistic", "ill ~ arm + age + site"), ("describe", "~ weight + arm")
    study = with_analyses(study, *analyses)
    with pytest.raises(ApprovalError):
        sites.start(study)
    sites.approve()
    start = len(sites.sent)
    sites.gone = lambda site, _: site == "west" and len(sites.sent) > start + 24
    with pytest.raises(RunError):
        sites.start(study, tmp_path / "first", deadline=0.5)
    sites.gone = lambda site, message: False
    resumed, again = sites.start(study, tmp_path / "first")[0], sites.start(study)[0]
    assert resumed.encrypted
    assert resumed.analyses == again.analyses
    assert all(sites.spent(name) == [4] for name in sites.names)
    assert all(own.withheld for own in again.data.sites)
    assert not any(own.exact for own in again.privacy.questions)
    fit, summary = (own.table for own in again.analyses)
    assert not faults(fit)
    assert again.analyses[0].exchanges <= 12
    assert abs(fit.terms[1].estimate + 0.6) < 6 * fit.terms[1].std_error < 0.6
    assert summary.variables[0].lines[0].cells[0].mean == pytest.approx(
        frame.weight.mean(), abs=1.5
    )
