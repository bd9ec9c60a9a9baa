"""Regressions from a formula, against statsmodels on the pooled rows."""

import re

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from runs import run
from trials import SITES, assert_equal_fits, oracle, summed, tables, term_key, trial, with_analyses

from flclassificationdata.errors import InputError, RunError

OUTCOMES = {"linear": "weight", "logistic": "ill", "poisson": "falls", "cox": "Surv(weeks, died)"}
TERMS = [
    *("arm", "stage", "age", "cost", "year", "trace", "np.log(cost)", "arm * age", "arm:trace"),
    *("age + I(age ** 2)", "year * arm", "np.sqrt(years)", "arm / years"),
]


def complete(frame, formula):
    return frame.dropna(subset=[name for name in frame if re.search(rf"\b{name}\b", formula)])


def as_in_r(formula):
    return formula.replace("np.", "").replace(" ** ", "^")


def faults(fit):
    return {term.name: term.fault for term in fit.terms if term.fault}


@pytest.mark.parametrize("model", OUTCOMES)
@pytest.mark.parametrize("seed", range(12))
def test_any_formula_is_fitted_as_on_the_pooled_rows(model, seed):
    rng, frame = np.random.default_rng([seed, len(model)]), trial(seed)
    pool = TERMS + ["site", "site * arm"] * (model != "cox")
    right = " + ".join(rng.choice(pool, rng.integers(1, 5), replace=False))
    if "arm:trace" in right:  # beside other interactions, patsy would choose other columns than R
        right += " + arm + trace" * ("arm" in right.replace("arm:trace", "") or "+ trace" in right)
    formula, offset = f"{OUTCOMES[model]} ~ {right}", " + offset(log(years))" * (model == "poisson")
    fit, exchanges = summed(frame, model, as_in_r(formula) + offset, masked=bool(seed % 2))
    rows = complete(frame, formula)
    logs = np.log(rows.years.to_numpy()) if offset else None
    assert_equal_fits(fit, oracle(rows, model, right if model == "cox" else formula, offset=logs))
    assert (fit.rows, fit.dropped, fit.converged) == (len(rows), len(frame) - len(rows), True)
    assert exchanges <= 12


@pytest.mark.parametrize("formula", ["weight ~ 0 + stage + age", "weight ~ age - 1", "weight ~ 1"])
def test_with_or_without_an_intercept(formula):
    frame = trial()
    fit = summed(frame, "linear", formula)[0]
    assert_equal_fits(fit, oracle(complete(frame, formula), "linear", formula))


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(("unit", "origin"), [(1e20, 0), (1e-20, 0), (1, 1e9)])
def test_the_unit_of_a_column_or_of_the_outcome_changes_nothing_else(masked, unit, origin):
    frame = trial()
    plain = summed(frame, "linear", "year ~ age + arm")[0].terms[1]
    moved = frame.assign(age=frame.age * unit + origin, year=frame.year * unit + origin)
    found = summed(moved, "linear", "year ~ age + arm", masked=masked)[0].terms[1]
    assert (found.estimate, found.std_error) == pytest.approx((plain.estimate, plain.std_error))
    assert len(found.own) == len(SITES)


@pytest.mark.parametrize("model", ["linear", "logistic", "poisson"])
def test_errors_are_clustered_by_person(model):
    first = trial(1, 90).assign(id=np.arange(90)).iloc[np.arange(360) // 4]
    frame = trial(2, 360).assign(**{name: first[name].to_numpy() for name in ("id", "site", "arm")})
    formula = f"{OUTCOMES[model]} ~ arm + age"
    fit, rows = summed(frame, model, formula, person="id", masked=True)[0], complete(frame, formula)
    assert_equal_fits(fit, oracle(rows, model, formula, groups=rows.id))
    assert (fit.errors, fit.persons, fit.freedom) == ("cluster", 90, 89)


def partial_log_likelihood(rows, margins, weights):
    """Efron's, one event at a time. `margins(time)` may change with the time."""
    total = 0
    for _, own in rows.assign(place=np.arange(len(rows))).groupby("site"):
        for time, tied in own[own.died == 1].groupby("weeks"):
            risks = weights * np.exp(at := margins(time))
            at_risk = risks[own.place[own.weeks >= time]].sum()
            shares = np.arange(len(tied)) / len(tied) * risks[tied.place].sum()
            total += weights[tied.place] @ at[tied.place]
            total -= weights[tied.place].mean() * np.log(at_risk - shares).sum()
    return total


def slope(function, at, step=1e-4):
    ways = np.eye(len(at)) * step
    return np.array([function(at + way) - function(at - way) for way in ways]) / (2 * step)


@pytest.mark.slow
def test_coxs_check_of_proportional_hazards_is_the_score_test_of_a_term_times_the_time():
    rows = trial(3, 90).dropna()
    fit = summed(rows, "cox", "Surv(weeks, died) ~ arm + years")[0]
    x, ones = np.c_[rows.arm == "drug", rows.years], np.ones(len(rows))

    def likelihood(b):
        return partial_log_likelihood(rows, lambda time: x @ (b[:2] + time / 30 * b[2:]), ones)

    at = np.array([term.estimate for term in fit.terms] + [0, 0])
    score, hessian = slope(likelihood, at), slope(lambda b: slope(likelihood, b), at)
    for test, own in zip(fit.proportionality, ([0, 1, 2], [0, 1, 3], [0, 1, 2, 3]), strict=True):
        expected = score[own] @ np.linalg.solve(-hessian[np.ix_(own, own)], score[own])
        assert (test.statistic, test.freedom) == (pytest.approx(expected, 1e-4), len(own) - 2)


def test_hazards_that_cross_are_warned_of():
    frame, rng = trial(), np.random.default_rng(0)
    frame["weeks"] = 30 * rng.weibull(np.where(frame.arm == "drug", 3, 0.7))
    (warning,) = summed(frame, "cox", "Surv(weeks, died) ~ arm + age")[0].warnings
    assert re.match("the hazards are not proportional .* 'arm'", warning)


@pytest.mark.slow
def test_coxs_clustered_errors_are_the_infinitesimal_jackknifes():
    rows = trial(4, 80).assign(id=np.arange(80) // 2, site=np.repeat(SITES[:2], 40))
    plain, clustered = (
        summed(rows, "cox", "Surv(weeks, died) ~ years", person=person)[0].terms[0]
        for person in (None, "id")
    )

    def score(weights):
        def likelihood(b):
            return partial_log_likelihood(
                rows, lambda _: rows.years.to_numpy() * b, weights[rows.id]
            )

        return slope(likelihood, np.array([plain.estimate]))[0]

    expected = np.linalg.norm(slope(score, np.ones(40), 1e-3)) * plain.std_error**2
    assert clustered.std_error == pytest.approx(expected, 1e-4)


def test_cox_takes_further_strata_within_the_sites():
    rows = trial().dropna()
    fit = summed(rows, "cox", "Surv(weeks, died) ~ age + strata(site) + strata(arm)")[0]
    assert_equal_fits(
        fit, oracle(rows.assign(both=rows.site + rows.arm), "cox", "age", strata="both")
    )


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("model", ["logistic", "poisson", "cox"])
def test_a_level_with_no_event_is_separated_and_the_others_keep_their_limits(model, masked):
    frame = trial().dropna()
    frame.loc[frame.stage == "IV", ["ill", "falls", "died"]] = 0
    fit, exchanges = summed(frame, model, f"{OUTCOMES[model]} ~ age + stage", masked=masked)
    assert (faults(fit), exchanges <= 12) == ({"stage = IV": "separated"}, True)
    assert fit.terms[-1].std_error is None
    rest = frame[frame.stage != "IV"]
    expected = oracle(rest, model, f"{OUTCOMES[model]} ~ " * (model != "cox") + "age + stage")
    if model == "poisson":  # the separated rows count among the degrees of freedom, as in R
        shrunk = ((len(rest) - 4) / (len(frame) - 5)) ** 0.5
        expected = {name: own * [1, shrunk] for name, own in expected.items()}
    assert_equal_fits(fit, expected)


@pytest.mark.parametrize("seed", range(3))
def test_a_column_that_nearly_decides_the_outcome_still_gets_its_estimate(seed):
    frame = trial(seed, 2000).dropna()
    frame["ill"] = 1 * (frame.age + np.random.default_rng(seed).logistic(size=len(frame)) > 60)
    fit, exchanges = summed(frame, "logistic", "ill ~ age + arm + cost")
    assert_equal_fits(fit, oracle(frame, "logistic", "ill ~ age + arm + cost"))
    assert exchanges <= 12


def test_complete_separation_collinearity_and_constants_are_named():
    frame = trial().dropna().assign(months=lambda own: 12 * own.age + 6, dose=2.5, unit="a")
    fit = summed(frame, "linear", "weight ~ age + months + dose + unit")[0]
    assert faults(fit) == {"months": "collinear", "dose": "constant", "unit = a": "constant"}
    assert "'months' (with 'age')" in fit.warnings[0]
    fit, exchanges = summed(frame, "logistic", "age > 60 ~ months + arm")
    assert fit.warnings[0].startswith("complete separation: 'months'")
    assert (exchanges <= 12, [term.std_error for term in fit.terms]) == (True, [None] * 3)
    beds = frame.assign(beds=frame.site.map({"east": 100, "north": 700, "west": 350}))
    assert faults(summed(beds, "cox", "Surv(weeks, died) ~ beds + age")[0]) == {"beds": "constant"}


def test_the_reference_is_the_first_level_among_the_complete_rows_unless_one_is_named():
    frame = trial()
    frame.loc[frame.stage == "I", "age"] = None
    terms = summed(frame, "logistic", "ill ~ stage + age")[0].terms
    assert [(own.name, own.reference) for own in terms[1:3]] == [
        *(("stage = III", "stage = II"), ("stage = IV", "stage = II"))
    ]
    plain, turned = (
        summed(frame, "logistic", f"ill ~ {arm}")[0].terms[1]
        for arm in ("arm", 'relevel(arm, ref = "drug")')
    )
    assert (turned.name, turned.estimate) == ("arm = control", pytest.approx(-plain.estimate))


@pytest.mark.parametrize("model", OUTCOMES)
def test_each_sites_own_estimate_is_that_of_its_rows_and_q_is_cochrans(model):
    frame = trial().dropna()
    fit = summed(frame, model, f"{OUTCOMES[model]} ~ arm + age", masked=True)[0]
    (term,) = (own for own in fit.terms if own.name == "arm = drug")
    formula = f"{OUTCOMES[model]} ~ " * (model != "cox") + "arm + age"
    expected = np.array(
        [oracle(own, model, formula)[term_key(term.name)] for _, own in frame.groupby("site")]
    )
    assert [own.site for own in term.own] == SITES
    np.testing.assert_allclose([(own.estimate, own.std_error) for own in term.own], expected, 1e-6)
    meta = sm.stats.combine_effects(expected[:, 0], expected[:, 1] ** 2)
    assert term.heterogeneity.statistic == pytest.approx(meta.q)
    assert term.heterogeneity.p_value == pytest.approx(meta.test_homogeneity().pvalue)
    assert term.i_squared == pytest.approx(max(meta.i2, 0))


def test_a_site_gives_no_own_estimate_if_it_declines_is_small_or_lacks_the_reference():
    frame = trial().dropna()
    frame = pd.concat([frame.query("site != 'north' or stage != 'I'"), frame[:5].assign(site="x")])
    fit = summed(frame, "linear", "weight ~ stage + age", silent=["west"])[0]
    told = {term.name: [own.site for own in term.own] for term in fit.terms}
    assert (told["age"], told["stage = II"]) == (["east", "north"], ["east"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [{"secagg": True}, {"secagg": "pairwise"}, {"engine": "deployment"}, {"engine": "simulation"}],
    ids=str,
)
def test_every_engine_gives_the_pooled_fit_of_a_file(tmp_path, changes):
    frame, formula = trial(), "ill ~ arm * age + stage + site"
    analyses = [("logistic", formula), ("cox", "Surv(weeks, died) ~ arm + cost + strata(site)")]
    fits = tables(tmp_path, frame, *analyses, **changes)
    assert_equal_fits(fits[0], oracle(complete(frame, formula), "logistic", formula))
    assert_equal_fits(fits[1], oracle(frame, "cox", "arm + cost"))


def test_a_file_as_people_save_it_gives_the_fit_of_the_clean_one(tmp_path):
    frame = trial()
    saved = frame.assign(
        ill=frame.ill.map({0: "No", 1: "Yes"}),
        stage=frame.stage.fillna("NA"),
        age=frame.age.fillna(-99),
    ).rename(columns={"age": "Age (years)", "stage": "class", "site": "Centre", "arm": "trial.arm"})
    formula = "ill ~ `age (years)` + class + trial.arm + centre"
    (fit,) = tables(tmp_path, saved, ("logistic", formula), data={"site": "Centre"})
    clean = summed(frame, "logistic", "ill ~ age + stage + arm + site")[0]
    assert (fit.positive, fit.dropped) == ("ill = Yes", clean.dropped)
    assert [own.estimate for own in fit.terms] == pytest.approx([t.estimate for t in clean.terms])


def test_a_number_is_a_factor_only_in_the_formula_that_says_so(tmp_path):
    frame = trial().assign(dose=lambda own: own.year % 3 + 1)
    formulas = ["weight ~ C(dose)", "weight ~ dose"]
    by_level, by_slope = tables(tmp_path, frame, *(("linear", own) for own in formulas))
    assert [term.name for term in by_level.terms] == ["intercept", "dose = 2", "dose = 3"]
    for fit, formula in zip((by_level, by_slope), formulas, strict=True):
        assert [t.estimate for t in fit.terms] == pytest.approx(
            [*smf.ols(formula, frame).fit().params]
        )


def test_a_declared_category_stays_one_whatever_other_formulas_say(tmp_path):
    frame = trial().assign(grade=lambda own: own.year % 3 + 1)
    both = ("cox", "Surv(weeks, died) ~ grade"), ("kaplan-meier", "Surv(weeks, died) ~ grade")
    assert len(tables(tmp_path, frame, *both, data={"categorical": ["grade"]})[0].terms) == 2
    assert len(tables(tmp_path, frame, *both)[0].terms) == 1


def test_comparisons_are_factors_with_the_logic_of_r():
    frame = trial().dropna().assign(old=lambda own: np.where(own.age >= 65, "yes", "no"))
    ours, theirs = (
        summed(frame, "linear", f"weight ~ {o} / arm")[0] for o in ("I(age >= 65)", "old")
    )
    assert [t.estimate for t in ours.terms] == pytest.approx([t.estimate for t in theirs.terms])
    frame["ill"] = frame.ill.where(frame.index % 2 == 0)
    died, ill = (frame[name].astype("boolean") for name in ("died", "ill"))
    for sign, both in {"|": died | ill, "&": died & ill}.items():
        fit = summed(frame, "logistic", f"died == 1 {sign} ill == 1 ~ arm")[0]
        assert (fit.rows, fit.events) == (both.count(), both.sum())


def test_a_number_that_may_be_a_code_or_a_value_drops_no_row_unasked(tmp_path):
    frame, cox = trial(), ("cox", "Surv(weeks, died) ~ arm")
    frame["weeks"] = frame.weeks.where(frame.died == 1, 999)
    with pytest.raises(InputError, match=r'(?s)has 999 in.*data.missing = ."weeks=999".*as_is'):
        tables(tmp_path, frame, cox)
    assert tables(tmp_path, frame, cox, data={"as_is": ["weeks"]})[0].rows == len(frame)


def test_na_is_a_category_only_if_the_study_says_so(tmp_path):
    frame = trial().assign(region=lambda own: own.arm.map({"drug": "NA", "control": "EU"}))
    (fit,) = tables(tmp_path, frame, ("linear", "cost ~ region"), data={"as_is": ["region"]})
    assert (fit.terms[1].name, fit.dropped) == ("region = NA", 0)


@pytest.mark.slow
def test_the_lowest_code_of_a_labelled_column_is_the_reference(tmp_path):
    frame = trial().assign(arm=lambda own: 1 * (own.arm == "drug"))[["arm", "cost", "site"]]
    labels = {"arm": {0: "Placebo", 1: "Active"}}
    pyreadstat.write_sav(frame, path := str(tmp_path / "trial.sav"), variable_value_labels=labels)
    record = run(tmp_path, with_analyses({"data.path": path}, ("linear", "cost ~ arm")))[0]
    assert record.analyses[0].table.terms[1].reference == "arm = Placebo"


@pytest.mark.parametrize(
    ("level", "lacking"), [("z", ["arm = z"]), ("a", ["arm = control", "arm = drug"])]
)
def test_a_level_of_one_person_gets_no_clustered_interval(level, lacking):
    frame = trial().assign(id=np.arange(400) // 8, site="east")
    frame.loc[frame.id == 0, "arm"] = level
    fit = summed(frame, "linear", "cost ~ arm + years", person="id")[0]
    assert [term.name for term in fit.terms if term.std_error is None] == lacking
    assert faults(fit) == dict.fromkeys(lacking, "too rare")


def test_a_level_of_a_few_rows_is_warned_of():
    frame = trial()
    frame.loc[0, "site"] = "tiny"
    assert summed(frame, "linear", "cost ~ site")[0].warnings[0].endswith("publish: 'site = tiny'")


def test_a_table_without_sites_is_one_stratum(tmp_path):
    frame = trial()
    (fit,) = tables(tmp_path, frame.drop(columns="site"), ("cox", "Surv(weeks, died) ~ arm"))
    assert_equal_fits(fit, oracle(frame.assign(site="one"), "cox", "arm"))


@pytest.mark.parametrize(
    ("model", "formula", "error", "message"),
    [
        ("logistic", "falls ~ arm", InputError, "'falls' is neither 0 nor 1 in .* falls == 2"),
        ("logistic", "arm ~ age", InputError, 'which of control, drug is the event.*arm == "drug"'),
        ("linear", "weight ~ log(falls)", InputError, r"'log\(falls\)' is undefined or huge in"),
        ("linear", "weight ~ sqrt(age - 30)", InputError, "is undefined or huge in"),
        ("linear", "stage ~ age", InputError, "'stage' holds categories"),
        ("linear", "weight ~ agee", InputError, "no column 'agee'. Did you mean 'age'"),
        ("poisson", "age - 40 ~ arm", InputError, "'age - 40' is negative in"),
        ("logistic", 'stage == "V" ~ age', InputError, "'stage' has no level 'V'"),
        ("cox", "Surv(weeks, died) ~ arm + site", InputError, r"write strata\(site\)"),
        ("cox", "Surv(weeks, died > 1) ~ arm", RunError, "no complete row has an event"),
    ],
)
def test_what_the_rows_cannot_give_is_refused_with_its_cause(
    tmp_path, model, formula, error, message
):
    with pytest.raises(error, match=message):
        tables(tmp_path, trial(), (model, formula))
