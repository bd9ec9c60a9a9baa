import math
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from runs import BAYES, settings_of

from flclassificationdata.errors import InputError, RefusalError
from flsuite.classifier import Question
from flsuite.protocol.messages import Request, StepName
from flsuite.site.answering.node import Node
from flsuite.site.approval.policy import Policy
from flsuite.site.ledger.database import FORMAT, Allowance, Budget, Ledger, cost_of

FIRST = Question(1, {"weights": np.zeros(3)})


def draw():
    return {"noisy": np.random.default_rng().normal(size=3)}


def never():
    raise AssertionError("the rows were read again")


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path / "site.sqlite", "run", range(1, 3), Budget(0.1, 1e-5), None)


def test_a_retry_gets_the_stored_answer_and_nothing_else_is_answered_twice(ledger):
    answer = ledger.answer(FIRST, draw)
    np.testing.assert_array_equal(replace(ledger).answer(FIRST, never)["noisy"], answer["noisy"])
    with pytest.raises(RefusalError, match="round 1 is spent, on another question"):
        ledger.answer(Question(1, {"weights": np.ones(3)}), never)
    assert ledger.answer(replace(FIRST, round=2), draw)["noisy"][0] != answer["noisy"][0]
    with pytest.raises(RefusalError, match="spent after round 2"):
        ledger.answer(replace(FIRST, round=3), never)


def test_a_draw_that_fails_has_spent_its_round_on_that_question(ledger):
    with pytest.raises(AssertionError, match="read again"):
        ledger.answer(FIRST, never)
    with pytest.raises(RefusalError, match="round 1 is spent"):
        ledger.answer(Question(1, {"weights": np.ones(3)}), draw)
    answer = ledger.answer(FIRST, draw)
    np.testing.assert_array_equal(ledger.answer(FIRST, never)["noisy"], answer["noisy"])


def test_a_masked_answer_goes_into_one_sum_and_an_unmasked_one_into_any(ledger):
    ledger.answer(FIRST, draw, roster="these")
    for roster in ("others", ""):
        with pytest.raises(RefusalError, match="round 1 is spent"):
            ledger.answer(FIRST, never, roster=roster)
    answer = ledger.answer(second := replace(FIRST, round=2), draw)
    np.testing.assert_equal(ledger.answer(second, never, roster="these"), answer)


def test_every_commit_waits_for_the_disk(ledger, monkeypatch):
    levels, connect = [], sqlite3.connect

    class Watched(sqlite3.Connection):
        def __exit__(self, *error):
            levels.append(self.execute("PRAGMA synchronous").fetchone()[0])
            return super().__exit__(*error)

    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: connect(*a, **k, factory=Watched))
    ledger.answer(FIRST, draw)
    assert levels == [3, 3]  # EXTRA, for the spending and for the answer


def test_large_answers_are_kept_for_two_rounds_and_their_rounds_stay_spent(ledger):
    ledger = replace(ledger, rounds=range(21))
    ledger.answer(replace(FIRST, round=0), draw)
    for number in range(1, 21):
        ledger.answer(replace(FIRST, round=number), lambda: {"noisy": np.ones(60_000)})
    assert ledger.path.stat().st_size < 4 * 480_000
    for number in (0, 19, 20):
        assert ledger.answer(replace(FIRST, round=number), never)
    with pytest.raises(RefusalError, match="round 18 is spent, and its answer was too large"):
        ledger.answer(replace(FIRST, round=18), never)


def test_a_released_ledger_is_migrated_with_all_that_it_held(ledger):
    released = Path(__file__).parents[1] / "promises/release-1/deployment/sites/clinic/state"
    shutil.copy(released / "ledger.sqlite", ledger.path)

    def content():
        with closing(sqlite3.connect(ledger.path)) as book:
            queries = ("PRAGMA user_version", "SELECT * FROM runs", "SELECT * FROM answers")
            return [book.execute(query).fetchall() for query in queries]

    version, *before = content()
    assert version == [(1,)]
    assert all(before)
    assert ledger.recall(1) == {}
    assert content() == [[(FORMAT,)], *before]


def test_of_two_racing_answers_only_one_ever_leaves(ledger):
    overtaking = []

    def slow():
        overtaking.append(ledger.answer(FIRST, draw))
        return draw()

    np.testing.assert_array_equal(ledger.answer(FIRST, slow)["noisy"], overtaking[0]["noisy"])


@pytest.mark.parametrize("lifetime", [Budget(1.0, 1e-3), Budget(5.0, 1e-4)])
def test_a_lifetime_budget_covers_all_runs(ledger, lifetime):
    ledger = replace(ledger, lifetime=lifetime)
    with pytest.raises(RefusalError, match="lifetime budget"):  # and a refusal costs nothing
        replace(ledger, run="greedy", budget=Budget(math.inf, 1e-5)).answer(FIRST, never)
    for number in range(10):
        replace(ledger, run=f"run {number}").answer(FIRST, draw)
    with pytest.raises(RefusalError, match="lifetime budget"):
        ledger.answer(FIRST, never)
    replace(ledger, run="run 3").answer(replace(FIRST, round=2), draw)  # paid for already


def test_an_approval_pays_for_so_many_runs_and_asking_the_cost_charges_none(ledger):
    runs = [
        replace(ledger, run=name, allowance=Allowance("id", Budget(0.2, 1e-3))) for name in "abc"
    ]
    assert cost_of(runs[1:]) == cost_of(runs[:2]) == 0.2
    for run in runs[:2]:
        run.answer(FIRST, draw)
    assert cost_of(runs[:2]) == 0
    with pytest.raises(RefusalError, match="its approval is spent"):
        runs[2].answer(FIRST, never)


def test_a_ledger_that_cannot_be_trusted_stops_the_site(ledger):
    ledger.answer(FIRST, draw)
    assert ledger.path.stat().st_mode & 0o077 == 0
    sqlite3.connect(ledger.path).execute(f"PRAGMA user_version = {FORMAT + 1}").connection.close()
    with pytest.raises(RefusalError, match="upgrade flsuite"):
        ledger.answer(FIRST, never)
    ledger.path.write_bytes(b"damaged" * 100)
    with pytest.raises(RefusalError, match="cannot keep the privacy ledger"):
        ledger.answer(FIRST, never)


def test_a_restarted_site_keeps_its_answers_and_its_lifetime_budget(tmp_path):
    policy = Policy.of({"lifetime-epsilon": 2, "ledger-dir": str(tmp_path / "own")})

    def ask(out="out", **changes):
        node = Node(settings_of(BAYES, **changes), 0, 5, policy, tmp_path / out)
        return node.serve(Request("site-1", StepName.TRAINING, Question(1, {}))).answer

    first = ask(privacy={"epsilon": 1.5})
    np.testing.assert_array_equal(ask("elsewhere", privacy={"epsilon": 1.5})["sums"], first["sums"])
    with pytest.raises(RefusalError, match=r"epsilon 2\.5 .* past its lifetime budget of 2"):
        ask(privacy={"epsilon": 1.0})
    with pytest.raises(RefusalError, match=r"epsilon 3 .* past its lifetime budget of 2"):
        ask(privacy={"epsilon": 1.5}, seed=1)
    for privacy in ({}, {"epsilon": 0.1, "repeatable": True}):
        with pytest.raises(RefusalError, match="has set lifetime-epsilon"):
            ask(privacy=privacy)
    assert ask(privacy={"epsilon": 0.5})["sums"].shape == (10, 64)


def test_another_study_with_the_name_of_a_paid_run_is_a_run_of_its_own(tmp_path, monkeypatch):
    """A name has 48 bits of digest, so some 2**24 tries find such a pair, for rows that one knows.

    To refuse the second, or to repeat an answer, would confirm a guess at the rows.
    """
    monkeypatch.setattr("flsuite.site.ledger.account.run_name", lambda *_, **__: "the same")
    policy = Policy.of({"lifetime-epsilon": 2, "ledger-dir": str(tmp_path)})

    def ask(alpha):
        settings = settings_of(BAYES, privacy={"epsilon": 1.0}, model={"alpha": alpha})
        node = Node(settings, 0, 5, policy, tmp_path)
        return node.serve(Request("site-1", StepName.TRAINING, Question(1, {}))).answer["sums"]

    first, second = ask(1.0), ask(2.0)
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal([ask(1.0), ask(2.0)], [first, second])
    with pytest.raises(RefusalError, match=r"epsilon 3 .* past its lifetime budget"):
        ask(3.0)


def test_renaming_the_sites_does_not_reset_a_lifetime_budget(tmp_path, tiny_enron):
    policy = Policy.of({"lifetime-epsilon": 1, "ledger-dir": str(tmp_path)})

    def ask(**data):
        settings = settings_of(BAYES | {"data": {"name": "enron"} | data}, privacy={"epsilon": 1.0})
        node = Node(settings, 0, 6, policy, tmp_path)
        return node.serve(Request(node.sites[0], StepName.TRAINING, Question(1, {})))

    ask()
    with pytest.raises(RefusalError, match="past its lifetime budget"):
        ask(clients=6)
    with pytest.raises(RefusalError, match="does not keep to an epsilon"):
        ask(features="word2vec")


def test_a_slip_in_a_sites_configuration_is_refused():
    with pytest.raises(InputError, match="lifetime-epsilon"):
        Policy.of({"lifetime_epsilon": 1.0})
    with pytest.raises(InputError, match="cannot be 'yes'"):
        Policy.of({"max-epsilon": "yes"})
