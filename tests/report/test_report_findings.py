import numpy as np
import pytest
from record_fixtures import SITES, arm, record, results
from scipy import stats

from flsuite.report.statistics.arms import arms_of, by_data_set
from flsuite.report.statistics.comparisons import difference
from flsuite.report.wording import formatting
from flsuite.report.wording.findings import caveats, failures, findings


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
    return " ".join(finding.score for finding in findings(arms(*entries)))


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
    assert alone.site_range() == pytest.approx((grid.min(1).mean(), grid.max(1).mean()))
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
    ours, theirs = [0.80, 0.90, 0.85], [0.811, 0.909, 0.86]
    entries = seeds("fed", ours), seeds("central", theirs, mode="central")[::-1]
    gap = difference(*arms(*entries))
    expected = stats.ttest_rel(ours, theirs).confidence_interval()
    assert (gap.mean - gap.margin, gap.mean + gap.margin) == pytest.approx(expected)
    assert said(*entries).endswith("It is 1.00 ± 0.25 points below central training.")


@pytest.mark.parametrize(
    ("central", "settings", "ending"),
    [
        (
            [0.91, 0.89],
            {},
            "0.50 ± 19.06 points above central training, which is within seed noise (add seeds: "
            "so much noise can hide a large gap).",
        ),
        (
            [0.901, 0.91],
            {},
            "0.05 ± 0.64 points below central training, which is within seed noise.",
        ),
        ([0.90, 0.91], {}, "It matches central training."),
        ([0.95], {}, "one seed cannot tell that from noise, on the 1 seed in common."),
        ([0.90, 0.91], {"rounds": 5}, "central training; the two also differ in rounds."),
    ],
)
def test_a_finding_claims_no_more_than_the_seeds_show(central, settings, ending):
    baseline = seeds("central", central, mode="central", **settings)
    assert said(seeds("fed", [0.90, 0.91]), baseline).endswith(ending)


def test_no_finding_sets_local_models_against_the_joint_one_on_all_sites_rows():
    sentence = said(seeds("fed", [0.8, 0.8]), local([[0.5, 0.7, 0.9]] * 2))
    assert sentence == "Federated training (“fed”) reaches an F1 of 80.00% (trivial model: 33.33%)."


@pytest.mark.parametrize(
    "change",
    [{"data": "digits"}, {"model": {"name": "forest"}}, {"model": {"name": "lstm", "hidden": 8}}],
)
def test_only_the_same_data_and_model_are_compared(change):
    other = seeds("other", [0.5], mode="central", **change)
    assert said(seeds("fed", [0.9]), other) == ""
    assert "“same”" in said(seeds("fed", [0.9]), other, seeds("same", [0.5], mode="central"))


def test_data_of_one_name_but_other_content_is_kept_apart():
    entries = seeds("fed", [0.9]), seeds("central", [0.5], mode="central")
    entries[1][0].record.data.digest = "other"
    assert said(*entries) == ""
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
    sentence = said(seeds("federated", [0.9, 0.91]), other, tuned)
    assert "below central training (“tuned”)" in sentence
    assert "model.learning_rate" in sentence
