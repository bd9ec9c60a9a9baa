"""The model `linear` against scikit-learn and statsmodels, and its saved model."""

import numpy as np
import pandas as pd
import pytest
from outcome_fixtures import COLUMNS, KEYS, RANGES, SITES, cohort, concordance, study
from real_sites import TABLE, Sites, said
from runs import parameters, run, saved, settings_of
from sklearn.linear_model import LinearRegression, PoissonRegressor, Ridge
from statsmodels.duration.hazard_regression import PHReg

import flsuite
from flclassificationdata.errors import ApprovalError, InputError
from flclassificationdata.rows import pool
from flsuite.data.loading import load_dataset
from flsuite.deploy.alone import catch_up
from flsuite.filtering.judge import Judge
from flsuite.privacy.plan import Plan

pytestmark = pytest.mark.slow
WAYS = [{}, {"mode": "central"}, {"secagg": "pairwise"}, {"secagg": True}]


def rows_of(keys):
    """The training rows with each one's site, and the data set."""
    data = load_dataset(settings_of(keys))
    parts = [data.train(site) for site in data.sites]
    return pool(parts), np.repeat(data.sites, list(map(len, parts))), data


def predictions(folder, x):
    model = saved(folder)
    return model.classifier.predict(model.parameters, x)[:, 0]


def scaled(x):
    x = x.astype(float)
    return (x - x.mean(axis=0)) / x.std(axis=0)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("outcome", ["number", "count"])
def test_a_stated_penalty_gives_scikit_learns_model(tmp_path, outcome, way):
    rows, _, _ = rows_of(keys := study(tmp_path, outcome))
    record, folder = run(tmp_path, keys, **way, **{"model.penalty": 0.1})
    oracle = (
        Ridge(0.1 * len(rows)) if outcome == "number" else PoissonRegressor(alpha=0.1, tol=1e-10)
    )
    expected = oracle.fit(scaled(rows.x), rows.y).predict(scaled(rows.x))
    np.testing.assert_allclose(predictions(folder, rows.x), expected, rtol=1e-4)
    assert len(record.rounds) <= 6


@pytest.mark.parametrize("way", WAYS)
def test_cox_is_statsmodels_with_a_stratum_for_each_site(tmp_path, way):
    rows, sites, data = rows_of(keys := study(tmp_path, "survival"))
    record, folder = run(tmp_path, keys, **way, **{"model.penalty": 0.0})
    fit = PHReg(rows.y[:, 0], scaled(rows.x), rows.y[:, 1], strata=sites, ties="efron").fit()
    np.testing.assert_allclose(predictions(folder, rows.x), scaled(rows.x) @ fit.params, atol=1e-4)
    held = {site: data.test(site) for site in SITES}
    pairs = {s: concordance(predictions(folder, own.x), *own.y.T) for s, own in held.items()}
    assert record.scores.c_index == pytest.approx(np.divide(*np.sum([*pairs.values()], axis=0)))
    for site, (right, compared) in pairs.items():
        assert record.rounds[-1].sites[site].scores.c_index == pytest.approx(right / compared)
    assert len(record.rounds) <= 6


@pytest.mark.parametrize("way", [{}, {"secagg": "pairwise"}])
@pytest.mark.parametrize(("times", "plus"), [(1e-8, 0), (1e6, 1e12)])
def test_the_default_fit_is_the_same_in_any_unit(tmp_path, times, plus, way):
    frame = cohort().assign(fold=["train", "test"] * 300)
    plain = run(tmp_path, study(tmp_path, "number", frame))[0].scores
    frame["pressure"] = frame.pressure * times + plus
    other = run(tmp_path, study(tmp_path, "number", frame), **way)[0].scores
    assert (other.rmse / times, other.r2) == pytest.approx((plain.rmse, plain.r2), rel=1e-4)


def test_large_counts_converge_under_masks(tmp_path):
    frame = cohort()
    frame["falls"] = np.random.default_rng(0).poisson(np.exp(9 + frame.age / 15))
    record, _ = run(tmp_path, study(tmp_path, "count", frame, as_is=["age"]), secagg="pairwise")
    assert record.scores.r2 > 0.999
    assert len(record.rounds) <= 12


def test_the_default_penalty_spares_a_close_fit_and_tames_many_columns(tmp_path):
    frame, rng = cohort(100), np.random.default_rng(1)
    exact = frame.assign(pressure=frame.age + frame.dose / 20)
    assert run(tmp_path, study(tmp_path, "number", exact))[0].scores.r2 > 0.9999
    noise = pd.DataFrame(rng.normal(size=(100, 70))).add_prefix("z")
    rows, _, data = rows_of(keys := study(tmp_path, "number", frame.join(noise)))
    test, plain = pool([data.test(site) for site in SITES]), LinearRegression().fit(rows.x, rows.y)
    assert run(tmp_path, keys)[0].scores.rmse < np.std(plain.predict(test.x) - test.y)


@pytest.mark.parametrize("outcome", ["number", "count"])
def test_gradient_steps_and_a_private_fit_come_near_the_optimum(tmp_path, outcome):
    ranges = [RANGES[outcome], "age=18..100", "dose=0..4000", "smokes=0..1"]
    keys = study(tmp_path, outcome, cohort(6000), ranges=ranges)
    best = run(tmp_path, keys)[0].scores
    assert run(tmp_path, keys, strategy="fedavg", rounds=10)[0].scores.rmse < 1.02 * best.rmse
    private = {"privacy": {"epsilon": 2.0, "repeatable": True}}
    assert run(tmp_path, keys, **private)[0].scores.rmse < 1.1 * best.rmse


def test_noisy_scores_share_the_budget_where_a_tables_own_split_may_part_a_person(tmp_path):
    frame = cohort().assign(patient=np.arange(600) // 2, fold=["train", "test"] * 300, site="north")
    keys = study(tmp_path, "number", frame, person="patient", ranges=[RANGES["number"]])
    private = {"privacy.epsilon": 1.0, "privacy.scores": "noisy"}
    for changes, is_charged in [({}, True), ({"data.test_fraction": 0.2}, False)]:
        settings = settings_of(keys, **private, **changes)
        plan = Plan.of(settings, load_dataset(settings, results=tmp_path))
        scoring = plan.sequence[-1].step.multiplier
        assert (scoring in [release.multiplier for release in plan.releases]) == is_charged


def test_an_update_goes_on_from_a_model_of_the_same_outcome(tmp_path):
    first, folder = run(tmp_path, study(tmp_path, "number"))
    later = study(tmp_path, "number", cohort(seed=1))
    (row,) = flsuite.run(later | {"start_from": str(folder)}, out=tmp_path / "out")
    assert row["rmse"] == pytest.approx(first.scores.rmse, rel=0.2)
    with pytest.raises(InputError, match=r'it is for data.outcome = "number"'):
        run(tmp_path, study(tmp_path, "count"), start_from=str(folder / "model.npz"))


@pytest.mark.parametrize(("outcome", "column"), [("count", "prediction"), ("survival", "risk")])
def test_predict_gives_one_column_and_refuses_what_is_for_classes(tmp_path, outcome, column):
    _, folder = run(tmp_path, study(tmp_path, outcome))
    new = cohort(5, seed=1)[COLUMNS]
    expected = predictions(folder, new.to_numpy(np.float32))
    found = flsuite.predict(folder, new, as_frame=True)
    assert list(found) == ["source", column]
    np.testing.assert_allclose(found[column], expected)
    new.to_csv(path := tmp_path / "new.csv", index=False)
    head, *lines = said("predict", folder, path, "--keep", "age").splitlines()
    assert head == f"source,{column},age"
    np.testing.assert_allclose([float(own.split(",")[1]) for own in lines], expected, atol=1e-6)
    for option in ({"threshold": 0.0}, {"probabilities": True}, {"positive": "1"}):
        with pytest.raises(InputError, match=f"--{next(iter(option))} is for a model of classes"):
            flsuite.predict(folder, new, **option)
    with pytest.raises(InputError, match="is not a model of mail"):
        Judge(folder, print)


def hospitals(folder, outcome, frame):
    sites = Sites(folder)
    for name, own in frame.groupby("site"):
        head, *rows = own.to_csv(index=False).splitlines()
        sites.write(name, rows, head)
    data = {"remote": "table", "sites": SITES, "columns": COLUMNS} | KEYS[outcome]
    return sites, TABLE | {"model.name": "linear", "data": data}


@pytest.mark.parametrize(("outcome", "metric"), [("survival", "c_index"), ("count", "rmse")])
def test_real_sites_under_masks_get_the_experiments_model_and_their_verdicts(
    tmp_path, outcome, metric
):
    sites, keys = hospitals(tmp_path, outcome, cohort())
    record, folder = sites.run(keys)
    simulated, _ = run(tmp_path, study(tmp_path, outcome))
    assert record.encrypted
    assert getattr(record.scores, metric) == pytest.approx(getattr(simulated.scores, metric), 2e-3)
    np.testing.assert_equal(parameters(sites.state("north")), parameters(folder))
    (own,) = catch_up(sites.state("north"))
    assert own.joined == record.rounds[-1].sites["north"].scores
    assert own.comparison.metric == metric
    assert "95% interval" in own.text()


def test_real_sites_tell_a_private_numbers_errors_only_with_noise(tmp_path):
    sites, keys = hospitals(tmp_path, "number", cohort(6000))
    ranges = [RANGES["number"], "age=18..100", "dose=0..6000", "smokes=0..1"]
    record, _ = sites.run(keys, **{"privacy.epsilon": 5.0, "data.ranges": ranges})
    assert not any(site.scores for site in record.rounds[-1].sites.values())
    (own,) = catch_up(sites.state("west"))
    low, high = record.intervals["rmse"]
    assert low < record.scores.rmse < high
    assert record.scores.rmse == pytest.approx(own.joined.rmse, rel=0.5)
    assert sites.spent("west") == [5.0]


def test_a_site_with_a_few_events_cannot_approve_an_exact_study(tmp_path):
    frame = cohort()
    frame.loc[frame.index[frame.site == "west"], "died"] = 0
    frame.loc[frame.index[frame.site == "west"][:2], "died"] = 1
    sites, keys = hospitals(tmp_path, "survival", frame)
    with pytest.raises(ApprovalError):
        sites.start(keys)
    assert "the event has 2" in sites.review("west")
    assert "with the event" in sites.review("north")
