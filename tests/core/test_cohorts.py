import numpy as np
import pytest
from runs import assert_same_model, run, settings_of
from sklearn.metrics import confusion_matrix

from flclassificationdata.rows import pool
from flsuite import InputError
from flsuite.classifier import family
from flsuite.data.loading import load_dataset
from flsuite.report.outputs.page import page_html
from flsuite.server import cohorts
from flsuite.server.history import History
from flsuite.store import saved_model
from flsuite.store.results import Label, LabelledRun, Results

STUDY = {
    "data": {"name": "breast-cancer", "clients": 12},
    "model": {"name": "logistic"},
    "strategy": "fedavg",
    "cohort": 5,
    "rounds": 4,
}
CROWD = STUDY | {"data": {"name": "digits", "clients": 1100}, "cohort": 40, "evaluate_every": 2}


def trained(entry):
    return {name for name, site in entry.sites.items() if site.train_cpu_s is not None}


def test_a_cohort_of_all_clients_gives_the_model_of_no_cohort(tmp_path):
    (whole, one), (drawn, other) = (run(tmp_path, STUDY, cohort=size) for size in (None, 12))
    assert_same_model(one, other, atol=1e-6)
    assert [r.scores.confusion for r in whole.rounds] == [r.scores.confusion for r in drawn.rounds]


def test_every_client_is_drawn_equally_often():
    settings, clients = settings_of(STUDY), list("abcdefghijkl")
    drawn = [cohorts.cohort(settings, clients, number) for number in range(1200)]
    assert {len(set(cohort)) for cohort in drawn} == {5}
    counts = np.unique(np.concatenate(drawn), return_counts=True)[1]
    np.testing.assert_allclose(counts, 500, atol=70)  # four standard deviations


@pytest.mark.slow
def test_masks_give_the_same_cohorts_and_model_despite_drop_outs(tmp_path):
    flaky = STUDY | {"faults": {"dropout": 0.2}, "fault_tolerant": True, "quorum": 3}
    flaky["data"] = flaky["data"] | {"clients": 13}  # so a survey's last sum has only three
    (plain, one), (masked, other) = run(tmp_path, flaky), run(tmp_path, flaky, secagg=True)
    assert plain.absences
    assert [trained(entry) for entry in plain.rounds] == [trained(e) for e in masked.rounds]
    assert [len(trained(entry)) for entry in plain.rounds][1:] == [
        entry.answered for entry in plain.rounds[1:]
    ]
    assert_same_model(one, other, atol=1e-4, rtol=1e-5)


def test_a_resumed_run_draws_the_same_cohorts(tmp_path, monkeypatch):
    from flsuite.experiments.launch import execute

    finish = History.finish_round

    def crash(history, number, coefficients):
        if number == 3:
            raise KeyboardInterrupt
        finish(history, number, coefficients)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(History, "finish_round", crash)
        execute(settings_of(STUDY), tmp_path / "out", 1)
    execute(settings_of(STUDY), tmp_path / "out", 1)
    assert_same_model(next((tmp_path / "out/runs").iterdir()), run(tmp_path, STUDY)[1])


@pytest.mark.slow
def test_a_crowd_is_scored_in_full_and_recorded_in_brief(tmp_path):
    record, folder = run(tmp_path, CROWD, faults={"dropout": 0.2})
    settings = settings_of(CROWD)
    data = load_dataset(settings)
    rows = pool([data.test(site) for site in data.sites])
    classifier = family("logistic").build(settings, data.schema)
    predicted = classifier.predict(saved_model.load(folder).parameters, rows.x).argmax(axis=1)
    assert record.scores.confusion == confusion_matrix(rows.y, predicted).tolist()
    assert [entry.scores is not None for entry in record.rounds] == [False, True, False, True]
    assert record.rounds[1].scores.rows == 100

    clients = record.clients
    assert (clients.count, clients.scored, clients.rows_test[0]) == (1100, len(rows), 0)
    right = sum(group.accuracy * group.rows_test for group in clients.groups if group.rows_test)
    assert right == pytest.approx((predicted == rows.y).sum())
    assert sum(a.count for a in record.absences) == sum(40 - r.answered for r in record.rounds) > 0
    assert record.totals.rows_train == data.training_rows
    assert "site-" not in record.model_dump_json(exclude={"data": {"notes"}})

    label = Label(arm="devices", sweep={}, run=record.run)
    page = page_html(Results(tmp_path, "devices", [LabelledRun(label, record)], 0, 0))
    assert "drew 40 of the 1,100 clients" in page
    assert "at 1,100 sites" in page
    for of_named_sites in ("Mean over sites", "gains by joining", "present in the next"):
        assert of_named_sites not in page


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cohort": 13}, "12, and it needs 13"),
        ({"cohort": 0}, "cohort cannot be 0"),
        ({"model.name": "naive-bayes", "strategy": None}, "needs every site in every round"),
        ({"secagg": "pairwise"}, "Set secagg = true"),
        ({"secagg": True, "cohort": 1}, "a sum of one"),
        ({"quorum": 6}, "5, and it needs 6"),
        ({"strategy": "median", "cohort": 2}, "at least 3 sites"),
    ],
)
def test_what_a_cohort_cannot_do_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        settings_of(STUDY, **changes)


def test_a_baseline_may_inherit_the_cohort():
    assert settings_of(STUDY, mode="central") == settings_of(STUDY, mode="central", cohort=None)
