import csv
import io
from dataclasses import replace

import numpy as np
import pytest
from record_fixtures import SITES, arm, record, results
from scipy import stats

from flsuite.outcomes.metrics import METRICS
from flsuite.report.outputs.csv_files import comparisons_csv
from flsuite.report.statistics.arms import arms_of, by_data_set
from flsuite.report.statistics.comparisons import MOST_PAIRED, paired
from flsuite.report.wording import advice, formatting
from flsuite.report.wording.findings import caveats, failures
from flsuite.store.findings import RunFinding


def seeds(name, scores, **settings):
    return arm(name, [record(f1, seed=seed, **settings) for seed, f1 in enumerate(scores)])


def local(grid):
    """`grid[seed][site]` is a score, or `None` for a run that failed."""
    runs = [
        record(f1 or 0.1, seed=seed, mode="local", site=site, cpu=k + 1, error=None if f1 else "x")
        for seed, row in enumerate(grid)
        for k, (site, f1) in enumerate(zip(SITES, row, strict=True))
    ]
    return arm("local", runs)


def arms(*entries):
    return arms_of(results(None, *entries))


def said(*entries):
    study = results(None, *entries)
    return advice.headline(study, arms_of(study))


def compared(*entries):
    return list(csv.DictReader(io.StringIO(comparisons_csv(results(None, *entries)) or "")))


@pytest.mark.parametrize("n", [2, 3, 30])
def test_the_interval_is_scipys_on_the_final_round(n):
    final = np.random.default_rng(n).uniform(0.8, 0.9, n)
    score = arms(seeds("a", [[0.99, f1] for f1 in final]))[0].score()
    expected = stats.ttest_1samp(final, 0).confidence_interval()
    assert (score.mean - score.margin, score.mean + score.margin) == pytest.approx(expected)


def test_a_local_arm_is_averaged_over_sites_before_seeds():
    grid = np.array([[0.6, 0.7, 0.9], [0.88, 0.75, 0.62], [0.5, 0.71, 0.93]])
    (alone,) = arms(local(grid))
    low, high = stats.ttest_1samp(grid.mean(axis=1), 0).confidence_interval()
    assert alone.score().margin == pytest.approx((high - low) / 2)
    assert (alone.total("train_cpu_s"), alone.total("peak_rss_mb")) == (1 + 2 + 3, 403)
    assert alone.total("bytes_sent") is None


def test_a_seed_that_lacks_a_site_is_left_out_and_named():
    study = results(None, local([[0.6, 0.7, 0.8], [None, 0.9, 0.9]]), pending=3, superseded=1)
    (alone,) = arms_of(study)
    assert (alone.score().mean, alone.score().margin) == (pytest.approx(0.7), None)
    assert caveats(study, [alone]) == [
        "1 of 9 runs failed. No figure here includes a failed run.",
        "3 of 9 runs did not finish. Run the study again.",
        "“local” leaves out seed 1, which not every site completed.",
        "Left out: 1 stored run of other settings, data or code (superseded).",
    ]
    assert failures([alone]) == [("local: seed 1 at north", "x")]


def test_a_site_that_always_fails_leaves_the_others_and_a_warning():
    study = results(None, local([[None, 0.7, 0.8]] * 2), seeds("lost", [0.9], error="x"))
    alone, lost = arms_of(study)
    assert alone.score().mean == pytest.approx(0.75)
    assert caveats(study, [alone, lost])[1:] == [
        "There is no score for “lost”.",
        "“local” covers only 2 of 3 sites.",
    ]


def test_differences_are_paired_by_seed():
    ours, theirs = [0.60, 0.90, 0.75], [0.43, 0.71, 0.57]
    entries = seeds("old", theirs)[::-1], seeds("new", ours)
    (row,) = compared(*entries)
    assert [*row][:6] == ["arm", "other", "metric", "difference", "low", "high"]
    assert [row[key] for key in ("arm", "other", "verdict")] == ["new", "old", "better"]
    expected = 0.18, *stats.ttest_rel(ours, theirs).confidence_interval()
    assert [float(row[key]) for key in ("difference", "low", "high")] == pytest.approx(expected)
    assert (
        said(*entries) == "“new” reaches an F1 of 75.00%, and is 18.00 ± 2.48 points above “old”."
    )


def test_only_arms_that_hold_out_the_same_rows_are_paired():
    entries = [seeds(name, [0.8, 0.9]) for name in ("a", "thinned", "resplit", "late")]
    for entry in entries[1]:
        entry.record.settings["data"]["fraction"] = 0.5
    for entry in entries[2]:
        entry.record.settings["data"]["test_fraction"] = 0.5
    for entry in entries[3]:
        entry.record.settings["seed"] += 2
    assert [(row["arm"], row["other"]) for row in compared(*entries)] == [("thinned", "a")]


def test_a_large_sweep_is_set_against_its_best_point_alone():
    points = [arm("a", [record(0.9 if k == 7 else 0.8)], {"k": k}) for k in range(MOST_PAIRED + 1)]
    assert [row["other"] for row in compared(*points)] == ["a (k = 7)"] * MOST_PAIRED
    assert len(compared(*points[:5])) == 10


def test_where_lower_is_better_the_lower_arm_and_site_win():
    study = results(None, local([[0.7] * 3] * 3), seeds("a", [0.8] * 3), seeds("b", [0.8] * 3))
    for entry in study.entries:
        last, loss = entry.record.rounds[-1], {"local": 5, "a": 4, "b": 2}[entry.label.arm]
        for own in (last, *last.sites.values()):
            own.scores.brier = loss / 10 + loss * entry.record.settings["seed"] / 1000
    found = [replace(each, metric=METRICS["brier"]) for each in arms_of(study)]
    assert {(pair.difference.mean < 0, pair.verdict) for pair in paired(found)} == {
        (True, "better")
    }
    assert advice.favourite(found).name == "b"
    assert advice.headline(study, found) == "Join: every site gains."


@pytest.mark.parametrize(
    ("central", "ending"),
    [
        ([0.91, 0.89], "is 0.50 ± 19.06 points above “central”, which is within seed noise."),
        ([0.90, 0.91], "and matches “central”."),
        ([0.95], "is 5.00 points below “central”, though one seed cannot tell that from noise."),
    ],
)
def test_the_advice_claims_no_more_than_the_seeds_show(central, ending):
    baseline = seeds("central", central, mode="central")
    assert said(seeds("fed", [0.90, 0.91]), baseline).endswith(ending)


def test_a_model_that_has_trained_on_its_scored_rows_is_compared_with_none():
    entries = local([[0.7] * 3] * 2), seeds("fed", [0.9, 0.91])
    for entry in entries[1]:
        entry.record.findings = [RunFinding(kind="final fit")]
    assert not compared(*entries)
    assert said(*entries).endswith("the trivial model has 33.33% (these are training rows).")


def test_the_advice_names_what_spoils_it():
    assert said(seeds("lost", [0.9], error="x")) == "There is no result, since no run has a score."
    sentence = said(seeds("fed", [0.9]), seeds("lost", [0.9], error="x"))
    assert sentence.endswith("the trivial model has 33.33% (1 of 2 runs did not complete).")


@pytest.mark.parametrize(
    "change",
    [{"data": "digits"}, {"model": {"name": "forest"}}, {"model": {"name": "lstm", "hidden": 8}}],
)
def test_the_same_data_and_model_are_the_baseline(change):
    other = seeds("other", [0.5], mode="central", **change)
    assert "“same”" in said(seeds("fed", [0.9]), other, seeds("same", [0.5], mode="central"))


def test_data_of_one_name_but_other_content_is_kept_apart():
    entries = seeds("fed", [0.9]), seeds("central", [0.5], mode="central")
    entries[1][0].record.data.digest = "other"
    assert not compared(*entries)
    assert len(by_data_set(arms(*entries))) == 2


@pytest.mark.parametrize(
    ("show", "value", "shown"),
    [
        (formatting.size, 999_700, "1.00 MB"),
        (formatting.size, 512, "512 B"),
        (formatting.seconds, 0.0123, "12.3 ms"),
        (formatting.seconds, 1234.4, "1,234 s"),
        (formatting.seconds, 0, "0 s"),
        (formatting.megabytes, 1450, "1.45 GB"),
        (formatting.microseconds, 0.25, "0.25 µs"),
        (formatting.microseconds, None, "–"),
    ],
)
def test_units(show, value, shown):
    assert show(value) == shown


def test_the_baseline_is_the_same_method_although_it_is_tuned_by_itself():
    tuned = seeds("tuned", [0.95, 0.96], mode="central")
    for entry in tuned:
        entry.record.settings["model"]["learning_rate"] = 0.03
    other = seeds("other", [0.8, 0.81], mode="central", strategy="exact")
    assert "below “tuned”" in said(seeds("federated", [0.9, 0.91]), other, tuned)
