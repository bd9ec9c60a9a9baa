import pytest
from record_fixtures import SITES, arm, guarantee, record, results
from report.reading import cells, page, printed

import flsuite
from flsuite.protocol.messages import Replies
from flsuite.report import summary_rows
from flsuite.report.statistics.arms import arms_of
from flsuite.report.wording import absences
from flsuite.server.history import History
from flsuite.store.results import load_results


def whole(name, f1, **settings):
    runs = [record([f1] * 20, seed=s, faults={"dropout": 0}, **settings) for s in (0, 1)]
    return arm(name, runs)


def faulty():
    """Some site misses each round, and two miss rounds 5 and 20, which are skipped."""
    missed = [(n, SITES[n % 3], "dropped out") for n in range(1, 21)]
    missed += [(5, "north", "dropped out"), (20, "north", "dropped out")]
    curve = [None if n in (5, 20) else 0.9 for n in range(1, 21)]
    shared = {"absences": missed, "strategy": "fault-tolerant", "faults": {"dropout": 0.3}}
    return arm("faulty", [record(curve, seed=seed, **shared) for seed in (0, 1)])


def test_many_absences_are_counted_and_costed(tmp_path):
    study = results(tmp_path, whole("m", 0.97, strategy="fedavgm"), whole("avg", 0.93), faulty())
    shown, terminal = page(study), " ".join(printed(study).split())
    costs, who = map(cells, shown.select("#absences table"))
    assert [list(row.values()) for row in (*costs.values(), *who.values())] == [
        ["faulty", "36.67", "36 of 40"],
        ["faulty, 2 seeds", "east, north and south", "44 rounds in all", "dropped out"],
    ]
    cost = list(cells(shown.select_one("#comparisons table"))["faulty"].values())
    assert cost[1:3] + cost[-1:] == ["avg", "−3.00", "strategy and faults.dropout"]
    for said in (shown.find(id="warnings").text, terminal):
        assert "skipped for lack of a quorum: “faulty” 4 of 40." in said
        assert "final scoring" not in said
    assert summary_rows(study)[-1]["absences"] == "south: 7 rounds; east: 7 rounds; north: 8 rounds"


def test_a_seed_that_skips_a_round_keeps_its_score_in_the_curve():
    runs = [record([0.5, None, 0.7, None]), record([None, 0.6, 0.8, 0.9], seed=1)]
    (gappy,) = arms_of(results(None, arm("a", runs)))
    assert gappy.curve("f1") == {1: [0.5], 2: [0.5, 0.6], 3: [0.7, 0.8], 4: [0.7, 0.9]}
    assert gappy.score().mean == pytest.approx(0.8)


@pytest.mark.parametrize("setting", [1, 3, 30])
def test_the_final_scoring_does_not_depend_on_the_rounds_setting(setting):
    run = record([0.9] * 3, rounds=setting)
    run.settings["privacy"] = {}
    history = History(run, run.data.outcome, print)
    for number, site in ((0, "north"), (3, "south")):
        history.add_exchange(number, Replies(failures={site: "late"}), 0, 0, skipped=False)
    history.close(4, Replies(failures={"east": "late"}), counts_as_traffic=False)
    assert absences.by_site(run) == "north: a survey; south: round 3; east: the final scoring"
    assert absences.aggregated(*arms_of(results(None, arm("a", [run])))) == (3, 3)


def test_skipped_rounds_are_said_once_and_other_warnings_stay(tmp_path):
    entries = faulty()
    for entry in entries:
        entry.record.privacy = guarantee(1.0)
        entry.record.warning = (
            "2 of 20 rounds were skipped since sites were missing, and their privacy budget is "
            "spent; something else"
        )
        as_released = entry.record.model_dump_json(exclude={"findings"})
        entry.record.findings = entry.record.model_validate_json(as_released).findings
    shown = " ".join(printed(results(tmp_path, entries)).split())
    assert shown.count("skipped") == 1
    assert "4 of 40. A private run has spent their budget" in shown
    assert "“faulty”: something else." in shown


def test_a_site_without_a_copy_of_the_model_has_not_missed_the_scoring(tmp_path):
    run = record([0.9] * 2, absences=[(3, "east", "has no copy of the model: gone")])
    shown = " ".join(printed(results(tmp_path, arm("a", [run]))).split())
    assert "east missed the final model" in shown
    assert "scoring" not in shown


@pytest.mark.slow
def test_secret_cohorts_are_reported_by_the_size_that_was_asked_for(tmp_path):
    study = {"data": {"name": "breast-cancer", "clients": 40}, "model.name": "logistic"}
    study |= {"cohort": 10, "rounds": 3, "faults.dropout": 0.5, "fault_tolerant": True}
    flsuite.run(study | {"privacy": {"unit": "client", "epsilon": 4}}, tmp_path)
    stored = load_results(tmp_path)
    missed = sum(absence.count for absence in stored.entries[0].record.absences)
    assert absences.share(*arms_of(stored)) == missed / 30
    assert "drew on average 10 of the 40 clients, in secret" in page(stored).text
