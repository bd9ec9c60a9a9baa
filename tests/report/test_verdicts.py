import runpy
from pathlib import Path

import numpy as np
import pytest
from report.reading import printed
from scipy import stats

import flsuite
from flsuite.outcomes.verdicts import Estimate, rows_to_tell, verdict
from flsuite.report.statistics.estimates import Design
from flsuite.store.results import load_results

ANY = (-np.inf, np.inf)


@pytest.fixture(scope="module")
def simulation():
    return runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "verdict_coverage.py")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["about 7 rows of a class", "60 persons of 5 rows"])
def test_an_interval_over_folds_covers_the_true_gain(simulation, name):
    found = simulation["coverage"](simulation["SITES"][name], 60, fresh_rows=1_500)
    assert found["usual"] >= 0.9  # 95%, less two standard errors
    assert found["repeats"] < 0.85


@pytest.mark.slow
@pytest.mark.parametrize(("folds", "truth", "count"), [(5, "usual", 60), (0, "own", 300)])
def test_an_interval_for_a_number_covers_in_any_unit(simulation, folds, truth, count):
    site = simulation["SITES"]["in millionths, unlike"]
    found = simulation["coverage"](site, count, folds)
    assert found[truth] >= 0.95 - 2 * (0.95 * 0.05 / count) ** 0.5
    assert found["margin"] < 2 * abs(found["gain"])  # so it is not merely wide


def test_one_repeat_is_a_t_over_its_folds_and_more_repeats_do_not_shrink_the_error():
    gains = [0.02, 0.05, -0.01, 0.03, 0.04]
    once, often = (
        Design(0.25, folds=5).estimate(dict(enumerate(gains * repeats)), ANY) for repeats in (1, 4)
    )
    assert once.ends == pytest.approx(stats.ttest_1samp(gains, 0).confidence_interval())
    assert often.margin == pytest.approx(stats.t.ppf(0.975, 16) * stats.sem(gains))


def test_folds_of_different_repeats_are_random_splits():
    gains = {0: 0.02, 5: 0.05, 11: -0.01}
    assert Design(0.25, folds=5).estimate(gains, ANY) == Design(0.25).estimate(gains, ANY)


def test_the_rows_that_would_tell_do_so_four_times_in_five():
    random, gain, deviation = np.random.default_rng(0), 0.02, 0.32
    seen = Estimate.around(gain, deviation / 200**0.5, 199, ANY)
    assert verdict(seen) == "cannot tell"
    rows = rows_to_tell(seen, 200, score=0.8)
    studies = stats.ttest_1samp(random.normal(gain, deviation, (rows, 400)), 0)
    assert np.mean(studies.pvalue < 0.05) == pytest.approx(0.8, abs=0.06)
    assert rows_to_tell(Estimate.around(0.0001, 0.001, 199, ANY), 200, score=0.8) is None


@pytest.mark.slow
def test_site_intercepts_are_not_recommended_for_base_rates_alone(tmp_path):
    random, lines = np.random.default_rng(0), ["clinic,x,label"]
    for clinic, rate in (("north", 0.25), ("south", 0.75)):
        lines += [f"{clinic},{x:.3f},{int(random.random() < rate)}" for x in random.random(300)]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    data = {"path": str(tmp_path / "a.csv"), "site": "clinic", "folds": 3}
    model = {"name": "logistic", "site_intercepts": True}
    rows = flsuite.run({"seeds": [0, 1, 2], "data": data, "model": model}, tmp_path / "out")
    assert min(row["auc"] for row in rows) > 0.65
    said = " ".join(printed(load_results(tmp_path / "out")).split())
    assert said.startswith("Do not use “federated”: within a site, the model is no better than")
