"""Survival curves and the log-rank test, against statsmodels on the pooled rows."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.survfunc import SurvfuncRight, survdiff
from trials import summed, trial

FORMULA = "Surv(weeks, died) ~ arm"


def exact(rows, times):
    """The estimate and Greenwood's standard error."""
    fit = SurvfuncRight(rows.weeks, rows.died)
    places = np.searchsorted(fit.surv_times, times, side="right")
    return np.r_[1, fit.surv_prob][places], np.r_[0, fit.surv_prob_se][places]


@pytest.mark.parametrize("masked", [False, True])
def test_where_the_times_lie_on_the_grid_all_is_exact(masked):
    frame = trial()
    frame.loc[:5, "weeks"] = 0
    table, exchanges = summed(frame, "kaplan-meier", FORMULA, masked=masked, times=[*range(1, 91)])
    assert exchanges == 1
    for curve, (group, rows) in zip(table.curves, frame.groupby("arm"), strict=True):
        points = pd.DataFrame(curve.points)
        survival, error = exact(rows, points.time)
        assert (curve.group, curve.rows, curve.events) == (group, len(rows), rows.died.sum())
        assert list(points.at_risk) == [sum(rows.weeks >= time) for time in points.time]
        assert points.at_risk.min() >= 5 > sum(rows.weeks > points.time.max())
        np.testing.assert_allclose(points.survival, survival)
        reach = 1.959963985 * error / (survival * np.log(survival))
        np.testing.assert_allclose(points.low, survival ** np.exp(-reach))
        np.testing.assert_allclose(points.high, survival ** np.exp(reach))
    assert table.log_rank.statistic == pytest.approx(
        survdiff(frame.weeks, frame.died, frame.arm)[0]
    )


@pytest.mark.parametrize("unit", [1 / 52, 1, 7, 604_800])
def test_the_default_grid_is_round_and_close_to_the_exact_curve(unit):
    frame = trial(1, 1500)
    frame["weeks"] = (frame.weeks - np.random.default_rng(0).random(len(frame))) * unit
    table = summed(frame, "kaplan-meier", FORMULA, masked=True)[0]
    for curve, (_, rows) in zip(table.curves, frame.groupby("arm"), strict=True):
        points = pd.DataFrame(curve.points)
        assert f"{points.time[1]:e}"[:8] in ("1.000000", "2.000000", "5.000000")
        assert 12 <= len(points) <= 80
        np.testing.assert_allclose(points.survival, exact(rows, points.time)[0], atol=0.005)
    expected = survdiff(frame.weeks, frame.died, frame.arm)[0]
    assert table.log_rank.statistic == pytest.approx(expected, 0.05)


@pytest.mark.parametrize("scale", [0.1, 15])
def test_early_deaths_beside_a_long_follow_up_get_fine_steps(scale):
    frame, rng = trial(), np.random.default_rng(0)
    early = rng.exponential(np.where(frame.arm == "drug", 3, 1) * scale)
    frame["weeks"] = np.where(frame.died == 1, early, rng.integers(1500, 3650, len(frame)))
    table = summed(frame, "kaplan-meier", FORMULA)[0]
    assert not table.warnings
    assert table.log_rank.statistic == pytest.approx(
        survdiff(frame.weeks, frame.died, frame.arm)[0], 0.05
    )
    assert max(-np.diff([point.survival for point in table.curves[0].points])) < 0.07
    (warning,) = summed(frame, "kaplan-meier", FORMULA, times=[365, 730])[0].warnings
    assert "too coarse" in warning


def test_a_site_that_declines_gets_no_curve_of_its_own():
    table = summed(trial(), "kaplan-meier", "Surv(weeks, died) ~ site", silent=["north"])[0]
    assert [curve.group for curve in table.curves] == ["east", "west"]


def test_with_strata_the_test_is_exact_whatever_the_grid():
    rows = trial().dropna()
    formula = "Surv(weeks, died) ~ stage + strata(site)"
    test = summed(rows, "kaplan-meier", formula, masked=True, times=[50])[0].log_rank
    expected = survdiff(rows.weeks, rows.died, rows.stage, strata=rows.site)
    assert (test.statistic, test.p_value, test.freedom) == pytest.approx((*expected, 3))


def test_a_small_group_gets_no_curve_and_repeated_persons_no_bands():
    frame = trial().assign(id=np.arange(400) // 2, site="east")
    frame.loc[:3, "arm"] = "other"
    table = summed(frame, "kaplan-meier", FORMULA, person="id")[0]
    assert [curve.group for curve in table.curves] == ["control", "drug"]
    assert (table.log_rank, table.curves[0].points[1].low) == (None, None)
    assert ["several rows" in table.warnings[0], "'other'" in table.warnings[1]] == [True] * 2
