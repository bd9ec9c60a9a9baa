"""The simulated clock against its formula, and FedBuff against a plain simulation of its events."""

import math
from dataclasses import dataclass

import numpy as np
import party_fixtures
import pytest
import trials
from core.test_checkpoints import break_off
from core.test_rules import REAL
from federation import only_run
from runs import BAYES, assert_same_model, parameters, run, settings_of

from flclassificationdata.errors import InputError, RunError
from flclassificationdata.seeds import stream
from flsuite.classifier import Question, family
from flsuite.data.loading import load_dataset
from flsuite.experiments.launch import execute
from flsuite.flower.engines import direct
from flsuite.store.absent import stored_settings
from flsuite.store.records import ALL_CLIENTS

STUDY = {
    "data": {"name": "breast-cancer", "clients": 6, "partition": "quantity"},
    "model": {"name": "logistic"},
    "strategy": "fedavg",
    "rounds": 4,
}
EVEN = {"clients": 10, "partition": "iid"}
FEDBUFF = {"strategy": "fedbuff", "clock": {"slow": 0.3, "slowdown": 3.0}}
WEIGHTS = 62


def times(record):
    return np.array([entry.simulated_s for entry in record.rounds])


def slow_sites(record):
    names, settings = [site.name for site in record.data.sites], record.settings
    order = stream(settings["seed"], "slow").permutation(len(names))
    return {names[k] for k in order[: round(settings["clock"]["slow"] * len(names))]}


def durations(record, folder, passes=1, sent=4 * WEIGHTS + 4):
    """Of a round at each site, as docs/guides/strategies.md gives them."""
    clock, slow = record.settings["clock"], slow_sites(record)
    bits = 8 * (sent + sum(array.nbytes for array in parameters(folder).values()))
    return {
        site.name: (passes * site.rows_train / 1000 + bits / clock["link"] / 1e6)
        * (clock["slowdown"] if site.name in slow else 1)
        for site in record.data.sites
    }


@pytest.mark.parametrize(
    ("changes", "passes", "sent"),
    [
        ({}, 1, 4 * WEIGHTS + 4),
        ({"clock": {"slow": 0.5, "link": 0.01}, "model": {"epochs": 3}}, 3, 4 * WEIGHTS + 4),
        ({"compress": {"bits": 4}}, 1, WEIGHTS / 2 + 8),
        ({"secagg": "pairwise"}, 1, 8 * WEIGHTS + 8),
    ],
)
def test_a_round_takes_as_long_as_its_slowest_site(tmp_path, changes, passes, sent):
    record, folder = run(tmp_path, STUDY, **changes)
    slowest = max(durations(record, folder, passes, sent).values())
    np.testing.assert_allclose(np.diff(times(record)), slowest)
    assert times(record)[0] > slowest  # it has the surveys too


def test_a_number_of_steps_counts_the_rows_of_its_batches(tmp_path):
    model = {"steps": 4, "batch_size": 20}
    record, _ = run(tmp_path, STUDY, data=EVEN, clock={"link": 1e9}, model=model)
    largest = max(site.rows_train for site in record.data.sites)
    assert 40 < largest < 60  # so a pass is three batches
    np.testing.assert_allclose(np.diff(times(record)), (largest + 20) / 1000)


@pytest.mark.parametrize("study", [STUDY, STUDY | FEDBUFF | {"quorum": 5}, BAYES])
def test_the_sent_bytes_are_those_of_all_sites_so_far(tmp_path, study):
    rounds = run(tmp_path, study)[0].rounds
    each = [sum(site.bytes_sent or 0 for site in entry.sites.values()) for entry in rounds]
    assert [entry.sent_bytes for entry in rounds] == np.cumsum(each).tolist()


def test_fedbuff_pays_for_its_scores_as_fedavg_does(tmp_path):
    """Or a plot against traffic would favour it."""

    def of_scores(strategy):
        runs = (run(tmp_path, STUDY, strategy=strategy, quorum=6, evaluate_every=n) for n in (1, 9))
        often, never = (record.rounds[-1].sent_bytes for record, _ in runs)
        return often - never

    envelopes = 3 * 6 * 500  # of three scorings, which are messages of their own
    assert 0 < of_scores("fedbuff") - of_scores("fedavg") < envelopes


def test_one_trainer_sends_nothing_and_works_through_all_rows(tmp_path):
    record, _ = run(tmp_path, STUDY, mode="central", clock={"slow": 0.5})
    np.testing.assert_allclose(np.diff(times(record)), record.totals.rows_train / 1000)
    assert record.rounds[-1].sent_bytes == 0


@pytest.mark.slow
def test_analyses_and_vertical_runs_have_a_clock_too(tmp_path):
    analyses = trials.study_of(tmp_path, trials.trial(), ("linear", "weight ~ arm"))
    vertical = party_fixtures.study_of(party_fixtures.write_parties(tmp_path)[0], encrypt=False)
    for study in (analyses, vertical):
        usual, slow = (run(tmp_path, study, clock={"slow": share})[0] for share in (0.0, 0.99))
        np.testing.assert_allclose(times(slow), 10 * times(usual))
        assert usual.rounds[-1].simulated_s > 0 < usual.rounds[-1].sent_bytes


def test_a_deadline_gives_the_model_of_the_sites_that_meet_it(tmp_path):
    record, folder = run(tmp_path, STUDY, data=EVEN, clock={"slow": 0.1, "deadline": 0.1})
    (slow,) = slow_sites(record)
    np.testing.assert_allclose(np.diff(times(record)), 0.1)
    absent = [(own.round, own.site, own.reason) for own in record.absences]
    assert absent == [(number, slow, "missed clock.deadline") for number in (1, 2, 3, 4)]
    assert all(entry.sites[slow].scores for entry in record.rounds)

    site, weights = Trainer(record, folder), np.zeros(WEIGHTS, np.float32)
    rows = {own.name: own.rows_train for own in record.data.sites if own.name != slow}
    for number in (1, 2, 3, 4):
        changes = [site.change(name, weights, number) for name in rows]
        weights = weights + np.average(changes, axis=0, weights=[*rows.values()])
    np.testing.assert_allclose(parameters(folder)["weights"], weights, atol=1e-5)


def test_a_deadline_that_too_few_meet_is_told_what_would_do(tmp_path):
    with pytest.raises(RunError, match="leaves 0 sites in round 1, which needs 4") as error:
        run(tmp_path, STUDY, clock={"deadline": 1e-4})
    enough = float(str(error.value).split("Raise it to ")[1].split()[0])
    assert len(run(tmp_path, STUDY, clock={"deadline": enough})[0].absences) == 2 * 4


class Trainer:
    """The sites' local training, apart from any server."""

    def __init__(self, record, folder):
        self.settings = stored_settings(record.settings)
        self.data, self.model = load_dataset(self.settings), parameters(folder)
        self.classifier = family("logistic").build(self.settings, self.data.schema)

    def change(self, site, weights, number):
        question = Question(number, self.model | {"weights": weights.astype(np.float32)})
        rng = stream(self.settings.seed, "answer", site, number)
        answer = self.classifier.answer(question, self.data.train(site), rng).arrays
        return answer["change"] / answer["rows"]


@dataclass
class Task:
    due: float
    version: int  # the server's steps before the site fetched the model
    change: np.ndarray


def fedbuff_by_events(site, seconds, size, rounds, rate):
    """Algorithm 1 of Nguyen et al. (2022), with their weight for staleness. Sites train at once."""
    weights, now, buffer, ends, stalest = np.zeros(WEIGHTS), 0.0, [], [], 0
    tasks, latest, steps = {}, {}, math.ceil(len(seconds) / size)  # of the server, in a round
    while len(ends) < rounds * steps:
        for name in seconds:
            if name not in tasks and latest.get(name) != len(ends):
                change = site.change(name, weights, len(ends) // steps + 1)
                tasks[name], latest[name] = Task(now + seconds[name], len(ends), change), len(ends)
        task = tasks.pop(min(tasks, key=lambda name: tasks[name].due))
        now, staleness = task.due, len(ends) - task.version
        buffer.append(task.change / np.sqrt(1 + staleness))
        stalest = max(stalest, staleness)
        if len(buffer) == size:
            weights, buffer = weights + rate * np.sum(buffer, axis=0) / size, []
            ends.append(now)
    return weights, np.array(ends[steps - 1 :: steps]), stalest


@pytest.mark.parametrize(("size", "rate"), [(1, 0.5), (2, 1.0), (4, 2.0)])
def test_fedbuff_follows_its_paper(tmp_path, size, rate):
    keys = {"quorum": size, "rounds": 6, "model": {"server_rate": rate}}
    record, folder = run(tmp_path, STUDY | FEDBUFF, **keys)
    site, seconds = Trainer(record, folder), durations(record, folder)
    weights, ends, stalest = fedbuff_by_events(site, seconds, size, 6, rate)
    assert stalest > 1
    np.testing.assert_allclose(parameters(folder)["weights"], weights, atol=1e-5)
    np.testing.assert_allclose(times(record) - times(record)[0], ends - ends[0], atol=1e-9)
    assert all(entry.scores.rows == record.totals.rows_test for entry in record.rounds)


def test_under_fedbuff_a_cohort_is_the_sites_that_train_at_once(tmp_path):
    """All take about as long, so so many updates arrive in that time."""
    keys = {"strategy": "fedbuff", "quorum": 2, "cohort": 4, "rounds": 11, "data": EVEN}
    record, folder = run(tmp_path, STUDY, **keys)
    each = np.mean([*durations(record, folder).values()])
    assert times(record)[-1] - times(record)[0] == pytest.approx(10 * each, rel=0.02)
    assert {(entry.drawn, entry.answered) for entry in record.rounds} == {(4, 4)}


@pytest.mark.slow
def test_with_slow_sites_fedbuff_reaches_the_score_of_fedavg_sooner(tmp_path):
    study = STUDY | {"data": {"name": "digits"} | EVEN, "clock": {"slow": 0.1}}
    waiting, _ = run(tmp_path, study, rounds=10)
    buffered, _ = run(tmp_path, study, rounds=10, strategy="fedbuff")
    goal = waiting.scores.accuracy
    reached = next(entry for entry in buffered.rounds if entry.scores.accuracy >= goal)
    assert reached.simulated_s < waiting.rounds[-1].simulated_s / 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        {"clock": {"slow": 0.3}},
        FEDBUFF | {"cohort": 4, "quorum": 2, "faults": {"attack": "backdoor", "poison": 0.3}},
        FEDBUFF | {"fault_tolerant": True, "quorum": 3, "faults": {"dropout": 0.4}},
    ],
)
def test_a_run_is_the_same_when_resumed_and_with_messages(tmp_path, monkeypatch, changes):
    study = STUDY | changes | {"rounds": 8}
    whole, whole_folder = run(tmp_path, study)
    break_off(monkeypatch, settings_of(study), tmp_path / "out", 5)
    monkeypatch.setattr(direct, "is_direct", lambda *_: False)
    execute(settings_of(study), tmp_path / "out", 2)
    record, folder = only_run(tmp_path / "out")
    assert record.resumed == [4]
    assert_same_model(folder, whole_folder, atol=0)
    for one, other in zip(record.rounds, whole.rounds, strict=True):
        assert (one.simulated_s, one.attack_success) == (other.simulated_s, other.attack_success)
        assert one.sent_bytes == pytest.approx(other.sent_bytes, rel=0.05)  # meters have digits


def test_neither_figure_tells_of_a_secret_cohort(tmp_path):
    privacy = {"unit": "client", "epsilon": 9.0, "repeatable": True}
    record, _ = run(tmp_path, STUDY, cohort=4, rounds=12, privacy=privacy, clock={"slow": 0.2})
    assert np.ptp(np.diff(times(record))) < 1e-9
    for before, entry in zip(record.rounds, record.rounds[1:], strict=False):
        assert entry.sent_bytes - before.sent_bytes == 4 * entry.sites[ALL_CLIENTS].bytes_sent


def test_the_clock_tells_no_count_that_is_withheld(tmp_path):
    privacy = {"epsilon": 9.0, "repeatable": True, "scores": "noisy"}
    one, other = (run(tmp_path, STUDY, privacy=privacy, data={"fraction": f})[0] for f in (0.5, 1))
    assert times(one).tolist() == times(other).tolist()
    assert [own.sent_bytes for own in one.rounds] == [own.sent_bytes for own in other.rounds]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"clock": {"slow": 0.01}}, "none of the sites"),
        ({"clock": {"deadline": 1}, "privacy": {"epsilon": 1}}, "no noise covers"),
        ({"clock": {"deadline": 1}, "secagg": True}, "among all sites"),
        ({"clock": {"deadline": 1}, "strategy": "optimum"}, "every site in every round"),
        (FEDBUFF | {"privacy": {"epsilon": 1}}, "when its update arrives"),
        (FEDBUFF | {"secagg": True}, "only their sum"),
        ({"strategy": "fedbuff", "clock": {"deadline": 1}}, "Lower quorum"),
        (REAL | {"data.clients": None, "data.partition": None, "clock.link": 1}, "their own time"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(changes, reason):
    with pytest.raises(InputError, match=reason):
        settings_of(STUDY, **changes)
