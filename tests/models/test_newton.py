"""`strategy = "newton"`, against statsmodels on the pooled rows."""

import csv
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from runs import run, saved, settings_of
from sklearn.linear_model import LogisticRegression
from statsmodels.discrete.discrete_model import Logit

import flsuite
from flclassificationdata.errors import InputError, RunError
from flsuite.classifier import Total
from flsuite.data.loading import load_dataset
from flsuite.learning.solver import advance
from flsuite.learning.summed_loss import ROUNDING, PreciseSums
from flsuite.privacy.fixedpoint import FixedPoint
from flsuite.protocol.messages import StepName
from flsuite.resolve import unused_keys
from flsuite.site.answering.node import Node

HEART = Path(os.environ.get("FLSUITE_DATA", "")) / "heart-disease"
HEART_HEADER = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal num"


def patients(rows=450):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": rng.integers(30, 90, rows),
            "income": rng.normal(50_000, 9_000, rows).round(),
            "bmi": rng.normal(27, 4, rows).round(1),
            "smokes": rng.choice(["daily", "never", "once"], rows),
            "clinic": rng.choice(["east", "north", "west"], rows),
        }
    )
    logits = (frame.age - 65) / 20 + (frame.smokes == "daily") - 1.5 * (frame.clinic == "west")
    frame["label"] = np.where(rng.logistic(size=rows) < logits, "ill", "well")
    frame.loc[rng.random(rows) < 0.1, "bmi"] = np.nan
    frame.loc[rng.random(rows) < 0.1, "smokes"] = None
    return frame


def study_of(folder, frame):
    frame.to_csv(folder / "patients.csv", index=False)
    data = {"path": str(folder / "patients.csv"), "site": "clinic"}
    return {"strategy": "newton", "model": {"name": "logistic"}, "data": data}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return study_of(tmp_path_factory.mktemp("data"), patients())


def table(folder):
    return pd.read_csv(folder / "coefficients.csv", index_col="term")


def pooled(study, positive="ill", *, training=False, **changes):
    """All rows, with a column for every term that a fit may name."""
    data = load_dataset(settings_of(study, **changes))
    data = data if training else data.with_all_rows()
    parts = [
        pd.DataFrame(data.train(site).x.astype(float), columns=data.schema.columns).assign(
            y=data.train(site).y == data.schema.classes.index(positive), site=site
        )
        for site in data.trainers
    ]
    rows = pd.concat(parts, ignore_index=True).assign(intercept=1.0)
    rows["smokes is empty"] = 1 - rows.filter(like="smokes = ").sum(axis=1)
    return rows.assign(**{f"site = {site}": 1.0 * (rows.site == site) for site in data.trainers})


def assert_is_statsmodels(found, rows, tolerance=1e-8):
    oracle = Logit(rows.y, rows[found.index]).fit(disp=0, tol=1e-12)
    np.testing.assert_allclose(found.estimate, oracle.params, rtol=0, atol=tolerance)
    np.testing.assert_allclose(found.std_error, oracle.bse, rtol=0, atol=tolerance)
    np.testing.assert_allclose(found[["low", "high"]], np.exp(oracle.conf_int()), rtol=1e-6)
    np.testing.assert_allclose(found.odds_ratio, np.exp(oracle.params), rtol=1e-6)
    np.testing.assert_allclose(found.p_value, oracle.pvalues, atol=1e-7)
    return oracle


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes", [{}, {"mode": "central"}, {"secagg": True}, {"secagg": "pairwise"}], ids=str
)
def test_the_fit_is_that_of_the_pooled_rows(tmp_path, study, changes):
    record, folder = run(tmp_path, study, model={"site_intercepts": True}, **changes)
    found = table(folder)
    assert list(found.index) == [
        *("intercept", "site = north", "site = west", "age", "income", "bmi", "bmi is empty"),
        *("smokes = never", "smokes = once", "smokes is empty"),
    ]
    assert found.reference["smokes = once"] == "smokes = daily"
    oracle = assert_is_statsmodels(found, pooled(study))
    assert record.fit.deviance == pytest.approx(-2 * oracle.llf)
    assert (record.fit.converged, record.fit.rows, record.warning) == (True, 450, None)
    assert max(len(record.rounds), record.fit.rounds) <= 8


@pytest.mark.slow
def test_the_estimates_are_those_of_the_file_whatever_is_held_out(tmp_path):
    frame = patients().assign(bmi=lambda own: own.bmi.fillna(27.0))
    frame["smokes"] = frame.smokes.fillna("never")
    frame.loc[:1, ["smokes", "income", "label"]] = [["pipe", 5e4, "ill"], ["pipe", 5e4, "well"]]
    frame.loc[2:3, ["bmi", "label"]] = [[np.nan, "ill"], [np.nan, "well"]]
    study = study_of(tmp_path, frame)
    study["data"]["test_fraction"] = 0.8
    rows = pd.get_dummies(frame, columns=["smokes"], prefix_sep=" = ", dtype=float)
    rows = rows.assign(
        y=frame.label == "ill", intercept=1.0, bmi=frame.bmi.fillna(frame.bmi.median())
    )
    rows["bmi is empty"] = 1.0 * frame.bmi.isna()
    unseen = set()
    for seed in range(3):
        found = table(run(tmp_path, study, seed=seed, data={"positive": "ill"})[1])
        assert {"smokes = pipe", "bmi is empty"} <= set(found.index)
        assert_is_statsmodels(found, rows, 1e-5)
        trained = pooled(study, training=True, seed=seed)[["smokes = pipe", "bmi is empty"]]
        unseen |= set(trained.columns[~trained.any()])
    assert len(unseen) == 2  # each was, for some seed, only among the held-out rows


def test_a_local_fit_is_for_the_class_that_is_named_positive(tmp_path, study):
    _, folder = run(tmp_path, study, mode="local", site="north", data={"positive": "well"})
    assert_is_statsmodels(table(folder), pooled(study, "well").query("site == 'north'"))


def test_complete_cases_leave_out_rows_with_an_empty_cell(tmp_path, study):
    record, folder = run(tmp_path, study, model={"complete_cases": True})
    rows = pooled(study).query("`bmi is empty` == 0 and `smokes is empty` == 0")
    assert_is_statsmodels(table(folder), rows)
    assert record.fit.rows == len(rows) < 450


@pytest.mark.slow
@pytest.mark.parametrize("secagg", [False, True, "pairwise"])
def test_a_site_that_misses_the_analysis_fails_it_until_it_is_back(
    tmp_path, monkeypatch, study, secagg
):
    seen, decode = [], FixedPoint.decode

    def away(node, request, *rest, serve=Node.serve):
        if (request.site, request.step) == ("west", StepName.ANALYSIS):
            seen.append("away")
            raise RunError("it is away")
        return serve(node, request, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(Node, "serve", away)
        patch.setattr(FixedPoint, "decode", lambda *a: seen.append("sum") or decode(*a))
        with pytest.raises(RunError, match=r"the analysis needs every site \(west: it is away"):
            run(tmp_path, study, secagg=secagg)
    assert seen[-1] == "away"  # the others' sum, taken from the later one of all, would be its own
    assert run(tmp_path, study, secagg=secagg)[0].fit.rows == 450


def test_sites_that_miss_rounds_of_training_change_no_estimate(tmp_path, study):
    record, folder = run(tmp_path, study, faults={"dropout": 0.1}, seed=1)
    assert record.absences
    assert_is_statsmodels(table(folder), pooled(study, seed=1))


@pytest.mark.slow
@pytest.mark.skipif(not HEART.is_dir(), reason="needs the heart-disease files")
@pytest.mark.parametrize("secagg", [False, True, "pairwise"])
def test_heart_disease_is_fitted_as_by_statsmodels(tmp_path, secagg):
    data = {"path": str(HEART), "header": HEART_HEADER.split(), "label": "num", "positive": "ill"}
    data["relabel"] = ["0=well", "1=ill", "2=ill", "3=ill", "4=ill"]
    data |= {"categorical": ["cp", "thal"], "exclude": ["restecg", "trestbps", "exang"]}
    study = {"strategy": "newton", "model": {"name": "logistic"}, "data": data}
    record, folder = run(tmp_path, study, secagg=secagg)
    rows = pooled(study)
    rows["thal is empty"] = 1 - rows.filter(like="thal = ").sum(axis=1)
    assert_is_statsmodels(table(folder), rows)
    assert len(record.rounds) <= 10


@pytest.mark.parametrize("max_rows", [100, 10**6, 10**8])
def test_masked_sums_keep_to_the_derived_rounding(max_rows):
    rng = np.random.default_rng(0)
    bounds = np.r_[2.0 ** np.arange(-9, 9), np.nextafter(4, 0), rng.lognormal(0, 5, 500)]
    sums = PreciseSums({"values": bounds}, masked=True)
    code = FixedPoint(sums.layout(), max_rows)
    answers = [bounds * rng.uniform(-50, 50, len(bounds)) for _ in range(4)]
    words = sum(code.encode(sums.split({"values": answer})) for answer in answers)
    found = sums.joined(Total(code.decode(words), {}))["values"]
    assert (np.abs(found - sum(answers)) <= 4 * ROUNDING * bounds).all()


def test_a_penalty_gives_scikit_learns_optimum(tmp_path, study):
    _, folder = run(tmp_path, study, model={"penalty": 0.05})
    found, rows = table(folder).iloc[1:], pooled(study)
    x = rows[found.index]
    z = (x - x.mean()) / x.std(ddof=0)
    oracle = LogisticRegression(C=1 / (0.05 * len(x)), tol=1e-10, solver="newton-cholesky")
    np.testing.assert_allclose(found.estimate * x.std(ddof=0), oracle.fit(z, rows.y).coef_[0], 1e-6)
    assert found.p_value.isna().all()


def test_the_model_is_the_maximum_likelihood_fit_of_the_training_rows(tmp_path, study):
    _, folder = run(tmp_path, study)
    rows, data = pooled(study, training=True), load_dataset(settings_of(study))
    oracle = Logit(rows.y, rows[table(folder).index]).fit(disp=0, tol=1e-12)
    model = saved(folder)
    logs = [model.classifier.predict(model.parameters, data.train(s).x) for s in data.trainers]
    found = np.exp(np.vstack(logs)[:, data.schema.classes.index("ill")])
    np.testing.assert_allclose(found, oracle.predict(), atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("secagg", [False, "pairwise"])
def test_separated_collinear_and_constant_columns_are_named(tmp_path, secagg):
    frame = patients()
    frame["=rare"] = 1 * ((frame.label == "ill") & (frame.index % 12 == 0))
    frame["months"], frame["year"], frame["arm"] = 12 * frame.age + 6, 2020, "a"
    study = study_of(tmp_path, frame)
    study["data"]["columns"] = ["age", "bmi", "=rare", "months", "year", "arm"]
    record, folder = run(tmp_path, study, secagg=secagg)
    assert "no finite estimate exists for '=rare', since" in record.warning
    assert "'months' (with 'age')" in record.warning
    assert "so left out: 'year', 'arm = a'" in record.warning
    found = table(folder)
    assert found.note.dropna().to_dict() == {
        "'=rare": "separated",
        "months": "collinear",
        "year": "constant",
        "arm = a": "constant",
    }
    # In the limit the separated rows are fitted perfectly, and tell nothing of the other terms.
    assert_is_statsmodels(found[found.note.isna()], pooled(study).query("`=rare` == 0"), 1e-6)


@pytest.mark.slow
def test_complete_separation_is_named_and_a_penalty_ends_it(tmp_path):
    frame = patients()
    frame["label"] = np.where(frame.age > 60, "ill", "well")
    study = study_of(tmp_path, frame)
    assert "complete separation: 'age'" in run(tmp_path, study)[0].warning
    assert run(tmp_path, study, model={"penalty": 0.001})[0].fit.converged


def test_a_fit_that_has_not_converged_gives_no_estimates(tmp_path, study):
    record, folder = run(tmp_path, study, rounds=2)
    assert "not converged after round 2" in record.warning
    assert table(folder)[["estimate", "odds_ratio", "p_value"]].isna().all(axis=None)


@pytest.mark.slow
@pytest.mark.parametrize("secagg", [False, "pairwise"])
def test_standard_errors_allow_for_a_persons_several_rows(tmp_path, secagg):
    frame = patients(150).assign(patient=np.arange(150)).iloc[np.arange(450) // 3]
    frame["income"] += np.arange(450)
    study = study_of(tmp_path, frame)
    study["data"]["person"] = "patient"
    record, folder = run(tmp_path, study, secagg=secagg)
    data, rows, found = load_dataset(settings_of(study)), pooled(study), table(folder)
    persons = np.concatenate([data.with_all_rows().persons(site) for site in data.trainers])
    robust = {"groups": persons}
    oracle = Logit(rows.y, rows[found.index]).fit(disp=0, cov_type="cluster", cov_kwds=robust)
    np.testing.assert_allclose(found.std_error, oracle.bse, 1e-5)
    assert "cluster-robust" in " ".join(record.fit.notes)


@pytest.mark.slow
def test_a_handful_of_persons_give_estimates_and_no_intervals(tmp_path):
    study = study_of(tmp_path, patients().assign(patient=np.arange(450) // 20, clinic="east"))
    study["data"]["person"] = "patient"
    flsuite.run(study | {"seeds": [0]}, tmp_path / "out")
    found = table(next((tmp_path / "out" / "runs").iterdir()))
    assert found.odds_ratio.notna().all()
    assert found[["std_error", "low", "p_value"]].isna().all(axis=None)
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "fewer than 30 persons" in page
    assert not re.search(r"\bnan\b", page)


def test_a_step_that_overshoots_is_halved():
    sums = {"loss": np.array([10.0]), "gradient": np.array([-4.0]), "hessian": np.ones((1, 1))}
    memory = advance({"weights": np.zeros(1)}, sums, np.zeros(1))
    assert advance(memory, sums | {"loss": np.array([11.0])}, np.zeros(1))["weights"] == [2]


@pytest.mark.slow
def test_the_report_shows_odds_ratios_and_warnings_with_names_as_text(tmp_path):
    frame = patients()
    frame["<b>twice"] = 2 * frame.age
    study = study_of(tmp_path, frame)
    lines = ['strategy = "newton"', "seeds = [0]", 'model.name = "logistic"']
    lines += [f"data.{key} = '{value}'" for key, value in study["data"].items()]
    (tmp_path / "study.toml").write_text("\n".join(lines))
    flsuite.run(tmp_path / "study.toml", tmp_path / "out")
    page = (tmp_path / "out" / "report.html").read_text()
    assert re.search(r">smokes = once</th><td[^>]*>daily<", page)
    assert "&lt;b&gt;twice" in page
    assert "<b>twice" not in page
    (row,) = csv.DictReader((tmp_path / "out" / "summary.csv").read_text().splitlines())
    assert "collinear, so left out of the fit: '<b>twice' (with 'age')" in row["warning"]


def test_what_it_cannot_do_is_refused_with_the_reason(tmp_path, study):
    with pytest.raises(InputError, match="need exact sums"):
        settings_of(study, privacy={"epsilon": 1.0})
    newton = {"strategy": "newton", "model": {"name": "logistic"}}
    with pytest.raises(InputError, match="needs a table"):
        settings_of(newton, data={"name": "enron"})
    with pytest.raises(InputError, match="two classes, and the data have 10"):
        run(tmp_path, newton, data={"name": "digits"})
    assert "model.learning_rate" in unused_keys(settings_of(study))
    assert "model.site_intercepts" in unused_keys(settings_of(study, strategy="fedavg"))
