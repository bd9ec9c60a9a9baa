import math
import sqlite3
from dataclasses import replace

import numpy as np
import pytest
from runs import BAYES, settings_of

from flclassificationdata.errors import InputError
from flsuite.classifier import Question
from flsuite.privacy.ledger import FORMAT, Budget, Ledger
from flsuite.privacy.policy import Policy
from flsuite.protocol import RefusalError, Request
from flsuite.site import Node

FIRST = Question(1, {"weights": np.zeros(3)})


def draw():
    return {"noisy": np.random.default_rng().normal(size=3)}


def never():
    raise AssertionError("the rows were read again")


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path / "site.sqlite", "run", range(1, 3), Budget(0.1, 1e-5), None, "split")


def test_a_retry_gets_the_stored_answer_and_nothing_else_is_answered_twice(ledger):
    answer = ledger.answer(FIRST, draw)
    np.testing.assert_array_equal(replace(ledger).answer(FIRST, never)["noisy"], answer["noisy"])
    with pytest.raises(RefusalError, match="round 1 is spent, on another question"):
        ledger.answer(Question(1, {"weights": np.ones(3)}), never)
    assert ledger.answer(replace(FIRST, round=2), draw)["noisy"][0] != answer["noisy"][0]
    with pytest.raises(RefusalError, match="spent after round 2"):
        ledger.answer(replace(FIRST, round=3), never)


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

    def ask(out="out", train=True, **changes):
        node = Node(settings_of(BAYES, **changes), 0, 5, policy, tmp_path / out)
        return node.serve(Request("site-1", Question(1, {}), train, bins=0 if train else 8)).answer

    first = ask(privacy={"epsilon": 1.5})
    np.testing.assert_array_equal(ask("elsewhere", privacy={"epsilon": 1.5})["sums"], first["sums"])
    with pytest.raises(RefusalError, match=r"epsilon 2\.5 .* past its lifetime budget of 2"):
        ask(privacy={"epsilon": 1.0})
    for train in (True, False):
        with pytest.raises(RefusalError, match="keeps to one split"):
            ask(train=train, privacy={"epsilon": 0.1}, seed=1)
    for privacy in ({}, {"epsilon": 0.1, "repeatable": True}):
        with pytest.raises(RefusalError, match="lifetime budget"):
            ask(privacy=privacy)
    assert ask(privacy={"epsilon": 0.5})["sums"].shape == (10, 64)


def test_renaming_the_sites_does_not_reset_a_lifetime_budget(tmp_path, tiny_enron):
    policy = Policy.of({"lifetime-epsilon": 1, "ledger-dir": str(tmp_path)})

    def ask(**data):
        settings = settings_of(BAYES | {"data": {"name": "enron"} | data}, privacy={"epsilon": 1.0})
        node = Node(settings, 0, 6, policy, tmp_path)
        return node.serve(Request(node.sites[0], Question(1, {}), train=True, bins=0))

    ask()
    with pytest.raises(RefusalError, match="keeps to one split"):
        ask(clients=6)
    with pytest.raises(RefusalError, match="does not keep to one"):
        ask(features="word2vec")


def test_a_slip_in_a_sites_configuration_is_refused():
    with pytest.raises(InputError, match="lifetime-epsilon"):
        Policy.of({"lifetime_epsilon": 1.0})
    with pytest.raises(InputError, match="secagg cannot be 'yes'"):
        Policy.of({"secagg": "yes"})
