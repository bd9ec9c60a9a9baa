import csv
import math
import re
from dataclasses import replace

import numpy as np
import pytest
from record_fixtures import SITES, arm, guarantee, record, results, scored
from report.reading import cells, page, printed
from scipy import stats
from sklearn import metrics

import flsuite
from flsuite.data.loading import load_dataset
from flsuite.report.statistics.arms import arms_of
from flsuite.report.statistics.estimates import Estimate
from flsuite.report.statistics.gains import decisions
from flsuite.report.wording.joining import undecided
from flsuite.resolve import flatten, parse
from flsuite.store.results import load_results


def joined(scores, name="federated", **settings):
    return arm(name, [record(f1, seed=seed, **settings) for seed, f1 in enumerate(scores)])


def alone(scores, seeds=3, name="local", **settings):
    """A score for each site, which varies a little with the seed."""
    runs = [
        record(f1 + 0.001 * seed, seed=seed, mode="local", site=site, **settings)
        for seed in range(seeds)
        for site, f1 in zip(SITES, scores, strict=True)
    ]
    return arm(name, runs)


def sites_csv(study):
    page(study)
    with (study.folder / "sites.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def flat(text):
    return " ".join(text.split())


def in_report(study):
    return flat(page(study).body.text)


def both(study):
    return in_report(study), flat(printed(study))


def of_own_data(study):
    for entry in study.entries:
        entry.record.settings["data"] |= {"path": "a.csv", "features": None}
    return flat(printed(study))


def corrected(values, test, train):
    """Nadeau and Bengio's interval, spelled out."""
    n, mean = len(values), sum(values) / len(values)
    variance = sum((value - mean) ** 2 for value in values) / (n - 1)
    return stats.t.interval(0.95, n - 1, mean, math.sqrt(variance * (1 / n + test / train)))


@pytest.mark.slow
def test_sites_csv_agrees_with_scikit_learn_on_the_saved_models_predictions(tmp_path):
    random, lines = np.random.default_rng(0), ["clinic,a,b,outcome"]
    for clinic, shift in (("north", 0), ("south", 1)):
        for a, b, noise in random.normal(size=(130, 3)):
            lines.append(f"{clinic},{a:.4f},{b:.4f},{'ill' if a + shift * b > noise else 'well'}")
    (tmp_path / "a.csv").write_text("\n".join(lines))
    data = {"path": str(tmp_path / "a.csv"), "label": "outcome", "site": "clinic"}
    data["holdout"] = "stratified"  # 26 of each clinic's rows
    arms = [{"name": "local", "mode": "local"}, {"name": "joint", "evaluate_every": 2}]
    study = {"seeds": [0, 1, 2], "rounds": 3, "model": {"name": "logistic"}, "data": data}
    study["strategy"] = "fedavg"
    flsuite.run(study | {"arms": arms}, tmp_path / "out")
    stored = load_results(tmp_path / "out")
    runs = {
        (e.record.settings["seed"], e.record.settings["site"]): e.record for e in stored.entries
    }
    table = [line.split(",") for line in lines[1:]]

    def auc(seed, trainer, site):
        run = runs[seed, trainer]
        held = [table[k] for k in load_dataset(parse(flatten(run.settings)))._split.test[site]]
        (tmp_path / "held.csv").write_text("\n".join([lines[0], *map(",".join, held)]))
        found = flsuite.predict(stored.folder / "runs" / run.run, tmp_path / "held.csv")
        ill = [p["confidence"] if p["label"] == "ill" else 1 - p["confidence"] for p in found]
        return metrics.roc_auc_score([row[-1] == "ill" for row in held], ill)

    rows = sites_csv(stored)
    assert [(r["arm"], r["site"], r["metric"]) for r in rows] == [
        ("joint", "north", "auc"),
        ("joint", "south", "auc"),
    ]
    for row in rows:
        site = row["site"]
        own, joint = np.array([[auc(seed, who, site) for seed in range(3)] for who in (site, None)])
        expected = own.mean(), joint.mean(), (joint - own).mean(), *corrected(joint - own, 26, 104)
        found = [float(row[name]) for name in ("alone", "joined", "gain", "gain_low", "gain_high")]
        assert found == pytest.approx(expected, abs=1e-3)  # AUC is counted in bins
    assert {entry.record.warning for entry in stored.entries if entry.label.arm == "joint"} == {
        None
    }
    assert page(stored).find(id="thresholds").find(attrs={"aria-label": "ROC curve"})


@pytest.mark.parametrize("test_fraction", [0.2, None])
def test_an_arms_interval_is_corrected_unless_the_test_rows_are_fixed(test_fraction):
    scores = [0.8, 0.83, 0.9, 0.86]
    entries = joined(scores)
    for entry in entries:
        entry.record.settings["data"]["test_fraction"] = test_fraction
    (found,) = arms_of(results(None, entries))
    expected = corrected(scores, test_fraction or 0, 0.8)
    assert found.score().ends == pytest.approx(expected)


def test_the_page_and_the_terminal_open_with_each_sites_verdict(tmp_path):
    study = results(tmp_path, alone([0.7, 0.8, 0.9]), joined([0.8, 0.81, 0.79]))
    said = "north gains, and east loses; for the rest, the data cannot tell."
    report, terminal = both(study)
    assert said in report
    assert terminal.startswith(f"Join where it pays: {said}")
    verdicts = ["gains", "cannot tell", "loses"]
    assert [row["Verdict"] for row in cells(page(study).table).values()] == verdicts
    assert [row["verdict"] for row in sites_csv(study)] == verdicts
    assert "Use the federated model, though east does better alone." in of_own_data(study)


def test_a_gain_that_stays_below_the_trivial_model_is_said_to(tmp_path):
    study = results(tmp_path, alone([0.1] * 3), joined([0.34, 0.341, 0.342]))
    assert "For south and east, “federated” does not beat the trivial model." in in_report(study)


def test_one_seed_cannot_tell(tmp_path):
    study = results(tmp_path, alone([0.6] * 3, seeds=1), joined([0.95]))
    assert all("one seed cannot tell who gains" in shown for shown in both(study))
    assert {(r["verdict"], r["gain_low"]) for r in sites_csv(study)} == {("cannot tell", "")}


def test_seeds_that_agree_on_a_handful_of_rows_give_no_verdict():
    local, joint = alone([0.7] * 3, seeds=20), joined([0.9] * 20)
    for entries, last in ((local, 0.1), (joint, 0.9)):
        for entry in entries:
            entry.label.metric = "auc"
            entry.record.rounds[-1].sites["north"].scores = scored(
                [0] * 10 + [1], [0.2, 0.05] * 5 + [last]
            )
            entry.record.settings["data"]["test_fraction"] = 0.2
    north, south, _ = decisions(arms_of(results(None, local, joint)))[0].sites
    assert (north.gain.mean, north.verdict, south.verdict) == (0.5, "cannot tell", "gains")


@pytest.mark.slow
@pytest.mark.parametrize("labels", [[0, 0, 1], [0] * 30], ids=["three rows", "one class"])
def test_a_site_too_small_to_score_says_so_everywhere_and_an_absent_one_does_not(tmp_path, labels):
    local, joint = alone([0.7] * 3), joined([0.9, 0.91, 0.92])
    for entry in local + joint:
        entry.label.metric = "auc"
        entry.record.rounds[-1].sites["north"].scores = scored(labels, 0.1 + 0.8 * np.array(labels))
        entry.record.rounds[-1].sites["east"].scores = None
    study = results(tmp_path, local, joint)
    north, _, east = rows = sites_csv(study)
    assert {row["metric"] for row in rows} == {"auc"}
    assert (north["alone"], north["gain"], north["verdict"]) == ("", "", "too few rows")
    assert (east["gain"], east["verdict"]) == ("", "cannot tell")
    assert "Too few rows to score north" in in_report(study)
    assert "No verdict for east" in in_report(study)
    assert "north – – – – too few rows" in flat(printed(study))
    assert cells(page(study).table)["north"]["Verdict"] == "too few rows"
    by_site = cells(page(results(tmp_path, joint)).find(id="sites").table)
    assert [row["federated"] for row in by_site.values()][::2] == ["too few rows", "–"]


def test_no_interval_reaches_past_what_is_possible(tmp_path):
    central = joined([0.95, 0.3], "central", mode="central")
    study = results(tmp_path, alone([0.7] * 3, seeds=2), joined([0.5, 0.99]), central)
    assert {(row["gain_low"], row["gain_high"]) for row in sites_csv(study)} == {("-1", "1")}
    for shown in both(study):
        assert "0.00–100.00" in shown
        assert "−100.00 to +100.00" in shown
    assert not re.search(r"± \d{3}", page(study).text + printed(study))


def test_all_arms_have_one_metric_and_a_seed_without_it_is_left_out(tmp_path):
    def own(entries):
        for entry in entries:
            entry.record.settings["data"]["name"] = None
        return entries

    two, three = own(joined([0.9] * 3)), own(joined([0.9] * 3, "three", classes="abc"))
    assert {arm.metric.key for arm in arms_of(results(None, two, three))} == {"f1_macro"}
    local = own(alone([0.7] * 3))
    two[0].record.scores.auc = None
    study = results(tmp_path, local, two)
    assert {arm.metric.key for arm in arms_of(study)} == {"auc"}
    assert all("leaves out 1 seed whose held-out rows have one" in shown for shown in both(study))
    two[1].record.scores.auc = None
    assert {arm.metric.key for arm in arms_of(study)} == {"accuracy"}


def test_one_unlucky_seed_does_not_make_a_model_trivial(tmp_path):
    study = results(tmp_path, joined([0.73, 0.5, 0.73]))
    assert not any("no better than" in shown for shown in both(study))
    assert "Use the federated model" in of_own_data(study)


def test_a_private_arm_is_set_against_training_alone_without_privacy(tmp_path):
    noisy = alone([0.6] * 3, name="noisy", privacy=guarantee(1.0))
    private = joined([0.8, 0.81, 0.82], "private", privacy=guarantee(1.0))
    study = results(tmp_path, noisy, alone([0.9] * 3), private)
    assert {(r["local_arm"], r["verdict"]) for r in sites_csv(study)} == {("local", "loses")}
    assert "private model is not recommended: every site does better alone." in of_own_data(study)
    study = results(tmp_path, noisy, private)
    assert {row["verdict"] for row in sites_csv(study)} == {"cannot tell"}
    assert "Add a local arm without privacy" in in_report(study)


def test_another_model_will_do_and_is_named_but_another_split_will_not(tmp_path):
    forest = alone([0.7] * 3, name="trees", model={"name": "forest"})
    tuned = alone([0.7] * 3, model={"name": "lstm", "penalty": 0.1}, evaluate_every=9)
    joint = joined([0.9, 0.91, 0.92], evaluate_every=1)
    assert sites_csv(results(tmp_path, forest, tuned, joint))[0]["local_arm"] == "local"
    study = results(tmp_path, forest, joint)
    assert "Alone, the model is forest. In “federated”, it is lstm." in in_report(study)
    for entry in forest:
        entry.record.settings["data"]["test_fraction"] = 0.5
    assert "does not say whether a site gains" in page(study).text
    assert not (tmp_path / "sites.csv").exists()


def test_each_sweep_point_has_its_rows_and_made_up_sites_are_said_to_be_so(tmp_path):
    swept = [arm("joint", [record(0.9, rounds=n)], {"rounds": n}) for n in (1, 2)]
    study = results(tmp_path, alone([0.7] * 3), *swept)
    for entry in study.entries:
        entry.record.settings["data"]["clients"] = 3
    assert [row["settings.rounds"] for row in sites_csv(study)] == [*"111222"]
    assert all("sites are made up" in shown for shown in both(study))


def test_a_faulty_model_is_said_once_and_not_recommended(tmp_path):
    entries = joined([0.9] * 4)
    for entry in entries:
        entry.record.data.warnings = ["The column 'id' gives the label away."]
        entry.record.warning = "The column 'id' gives the label away"
    for entry in entries[1:]:  # with no warning of their own, as the first release stored them
        entry.record.rounds[-1].scores = scored([0] * 45 + [1] * 5, [0.1] * 45 + [0.2] * 5)
    study = results(tmp_path, entries)
    for shown in (flat(page(study).find(id="warnings").text), flat(printed(study))):
        assert shown.count("in 3 of 4 runs, the model never predicts the class 'spam'") == 1
        assert shown.count("gives the label away") == 1
    shown = of_own_data(study)
    assert shown.startswith("Do not use “federated”: in 3 of 4 runs")
    assert "flsuite predict" not in shown


def test_a_local_arms_fault_names_its_site_and_counts_only_that_sites_runs(tmp_path):
    study = results(tmp_path, alone([0.9, 0.5, 0.9]))
    said = "trained at south alone and scored on the site's own rows: in 3 of 3 runs, the model is"
    assert said in in_report(study)


def test_a_local_model_that_fails_only_on_other_sites_rows_gets_no_warning(tmp_path):
    entries = alone([0.9, 0.9, 0.9])
    for entry in entries:
        entry.record.rounds[-1].scores = scored([0] * 45 + [1] * 5, [0.1] * 50)
        entry.record.warning = "the model never predicts the class 'spam'"
    for shown in both(results(tmp_path, entries)):
        assert "no better than" not in shown
        assert "never predicts" not in shown


@pytest.mark.slow
def test_of_many_sites_all_are_counted_and_the_extremes_shown(tmp_path):
    sites = [f"site {k}" for k in range(120)]
    local = [
        record(0.7, seed=seed, mode="local", site=s, sites=[s]) for seed in (0, 1) for s in sites
    ]
    study = results(tmp_path, arm("local", local), joined([0.9, 0.901], sites=sites))
    assert len(sites_csv(study)) == 120
    assert [len(cells(table)) for table in page(study)("table")[:2]] == [10, 100]
    terminal = printed(study)
    assert "Join: every site gains." in terminal
    assert terminal.count(" gains ") == 8


@pytest.mark.parametrize(("step", "verdict"), [(1e-5, "cannot tell"), (1e-3, "gains")])
def test_a_gain_that_is_shown_as_zero_gets_no_verdict(tmp_path, step, verdict):
    study = results(tmp_path, alone([0.9] * 3, seeds=10), joined([0.9] * 10))
    for entry in study.entries:
        run = entry.record
        for visit in run.rounds[-1].sites.values():
            seed, together = run.settings["seed"], run.settings["mode"] == "federated"
            visit.scores.f1 = 0.9 + together * step * (1 + seed / 100)
    site = decisions(arms_of(study))[0].sites[0]
    assert site.ends[0] > 0
    assert site.verdict == verdict


def test_a_recommendation_says_what_the_model_catches_and_wrongly_flags(tmp_path):
    study = results(tmp_path, alone([0.7] * 3), joined([0.9, 0.91, 0.92]))
    first = study.entries[-3].record
    first.scores.confusion = [[650, 37], [25, 100]]
    assert of_own_data(study).endswith(
        "Use the federated model. On held-out rows it catches 100 of 125 “spam” and wrongly flags "
        f"37 of 687 “ham”. flsuite predict {tmp_path / 'runs' / first.run} INPUT"
    )


def test_validation_scores_are_marked(tmp_path):
    study = results(tmp_path, alone([0.7] * 3), joined([[0.5, 0.9]] * 3))
    for entry in study.entries:
        entry.record.settings["data"]["validation"] = True
    assert all("All scores are on validation rows" in shown for shown in both(study))
    assert "F1 % on validation rows" in page(study, drawn=True).find(id="rounds").text
    assert {row["held_out"] for row in sites_csv(study)} == {"validation"}


@pytest.mark.parametrize(
    ("count", "said"),
    [
        (2, "above +2.00 at a and +3.00 at b. To tell would take about 500 rows at a and 500"),
        (5, "above +6.00 at 5 of the 6 undecided sites. To tell would take about 500 rows at a "),
    ],
)
def test_an_interval_over_the_whole_range_rules_nothing_out(tmp_path, count, said):
    (decision,) = decisions(arms_of(results(tmp_path, alone([0.7] * 3), joined([0.7] * 3))))
    like = replace(decision.sites[0], verdict="cannot tell", rows_to_tell=500)
    sites = [
        replace(like, site=name, gain=Estimate(0.01, 0.01 * place))
        for place, name in enumerate("abcde"[:count], 1)
    ]
    sites.append(replace(like, site="tiny", gain=Estimate(0.0, 1.0)))
    vars(decision)["sites"] = sites
    told = undecided(decision)
    assert said in told
    assert "tiny" not in told
