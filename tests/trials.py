"""Made-up multi-centre trials, their analyses, and statsmodels on the pooled rows."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from runs import run

from flclassificationdata.rows import Rows, Schema
from flsuite.classifier import SiteContext, State, Total, family
from flsuite.privacy.fixedpoint import FixedPoint
from flsuite.protocol.checks import add_up
from flsuite.resolve import parse

SITES = ["east", "north", "west"]


def trial(seed=0, rows=400):
    """With gaps, a rare level, a column in large units and one with a large offset."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "site": rng.choice(SITES, rows, p=[0.5, 0.3, 0.2]),
            "arm": rng.choice(["control", "drug"], rows),
            "stage": rng.choice(["I", "II", "III", "IV"], rows, p=[0.45, 0.3, 0.22, 0.03]),
            "age": rng.integers(20, 90, rows) * 1.0,
            "cost": rng.lognormal(20, 0.5, rows).round(2),
            "year": rng.integers(2010, 2025, rows) * 1.0,
            "trace": rng.gamma(4, 1e-9, rows),
            "years": rng.uniform(0.5, 4, rows).round(2),
        }
    )
    risk = (frame.age - 55) / 40 - 0.6 * (frame.arm == "drug") + 0.4 * (frame.site == "west")
    frame["weight"] = (70 + 8 * risk + rng.normal(0, 9, rows)).round(1)
    frame["ill"] = 1 * (rng.logistic(size=rows) < risk - 0.3)
    frame["falls"] = rng.poisson(frame.years * np.exp(risk) * rng.gamma(3, 1 / 3, rows))
    ended, left = rng.exponential(30 * np.exp(-risk)), rng.uniform(5, 90, rows)
    frame["weeks"], frame["died"] = np.ceil(np.minimum(ended, left)), 1 * (ended < left)
    for name in ("age", "stage", "weight"):
        frame.loc[rng.random(rows) < 0.05, name] = None
    return frame


def study_of(folder, frame, *analyses, **data):
    """Each analysis is its model and its formula."""
    frame.to_csv(path := Path(folder) / "trial.csv", index=False)
    return with_analyses({"data": {"path": str(path), **data}}, *analyses)


def with_analyses(study, *analyses):
    listed = [{"name": f"a{k}", "model": m, "formula": f} for k, (m, f) in enumerate(analyses)]
    return study | {"model": {"name": "analyses", "analyses": listed}}


def tables(folder, frame, *analyses, data=None, **changes):
    record = run(folder, study_of(folder, frame, *analyses, **data or {}), 1, **changes)[0]
    return [own.table for own in record.analyses]


def summed(frame, model, formula, *, masked=False, person=None, silent=(), **keys):
    """The table and its exchanges, from the steps alone. With no file and no engine it is quick."""
    stated = {"name": "a", "model": model, "formula": formula, **keys}
    flat = {"model.name": "analyses", "model.analyses": [stated], "secagg": masked}
    settings = parse(flat | {"data.person": person}).changed(mode="local")
    columns = frame.drop(columns="site")
    coded = {n: pd.Categorical(own) for n, own in columns.items() if own.dtype.kind not in "fi"}
    levels = tuple(tuple(coded[name].categories) if name in coded else None for name in columns)
    schema = Schema((), "dense", len(levels), tuple(columns), outcome="none", levels=levels)
    x = columns.assign(**{n: np.where(c.codes < 0, np.nan, c.codes) for n, c in coded.items()})
    persons = None if person is None else frame[person].to_numpy(np.uint64) + 2**40
    rows, names = Rows(x.to_numpy(float), np.zeros(len(x)), persons), sorted(set(frame.site))
    held = {name: rows.take(np.flatnonzero(frame.site == name)) for name in names}
    analysis = family("analyses").method(settings, schema, names).analyses["a"]
    state, exchanges = State({}), 0
    for step in analysis.steps:
        if analysis.finished(state):
            break
        question, exchanges = step.question(state, exchanges), exchanges + 1
        layout = step.layout(question)
        answers = [
            step.respond(
                question, own, SiteContext(name, None, tells_own=name not in silent)
            ).arrays
            for name, own in held.items()
        ]
        code = FixedPoint(layout, settings.max_rows) if masked else None
        total = code.decode(sum(map(code.encode, answers))) if code else add_up(answers, layout)
        state = step.update(state, question, Total(total, {}))
    return analysis.table(state), exchanges


def oracle(frame, model, formula, *, offset=None, groups=None, strata="site"):
    """Estimates and standard errors by term. `frame` has only complete rows."""
    options = {} if groups is None else {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    if model == "cox":
        right = smf.ols(f"weeks ~ {formula}", frame)
        x, names = right.exog[:, 1:], right.exog_names[1:]
        scale = x.std(axis=0)
        z = (x - x.mean(axis=0)) / scale
        fit = sm.PHReg(frame.weeks, z, frame.died, strata=frame[strata], ties="efron").fit()
        found = np.c_[fit.params, fit.bse] / scale[:, None]
        return dict(zip(map(term_key, names), found, strict=True))
    design = smf.ols(formula, frame)
    # It gets orthogonal columns, or its own rounding would be what is measured.
    z, back = np.linalg.qr(design.exog / (sizes := np.abs(design.exog).max(axis=0)))
    back = np.linalg.inv(back) / sizes[:, None]
    with warnings.catch_warnings(action="ignore"):
        if model == "linear":
            fit = sm.OLS(design.endog, z).fit(**options)
        else:
            kind = sm.families.Binomial() if model == "logistic" else sm.families.Poisson()
            options |= {"scale": "X2"} if model == "poisson" and groups is None else {}
            glm = sm.GLM(design.endog, z, kind, offset=offset)
            fit = glm.fit(start_params=glm.fit(tol=1e-12).params, maxiter=3, **options)
    errors = np.sqrt(np.diag(back @ fit.cov_params() @ back.T))
    found = np.c_[back @ fit.params, errors]
    return dict(zip(map(term_key, design.exog_names), found, strict=True))


def term_key(name):
    """The same for flsuite's "arm = drug:age" and statsmodels' "age:arm[T.drug]"."""
    name = re.sub(r"\[(?:T\.)?(.*?)\]", r" = \1", name).replace(" ** ", "^").replace("np.", "")
    return frozenset(name.replace("Intercept", "intercept").split(":"))


def assert_equal_fits(fit, expected, tolerance=1e-6):
    """To so many standard errors. The terms with a fault are not compared."""
    sound = [term for term in fit.terms if term.fault in (None, "nearly collinear")]
    assert {term_key(term.name) for term in sound} == expected.keys()
    for term in sound:
        estimate, error = expected[term_key(term.name)]
        assert abs(term.estimate - estimate) < tolerance * error, term
        assert abs(term.std_error - error) < tolerance * error, term
