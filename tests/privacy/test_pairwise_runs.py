"""Whole runs under pairwise masks: lost sites, crashes, and the noise in the real sum."""

import itertools
import os
import re
from collections import defaultdict
from contextlib import suppress

import numpy as np
import pytest
from mailbox_fixtures import write_tiny_enron
from runs import assert_same_model, plan_of, run, settings_of

from flclassificationdata.errors import RefusalError, RunError
from flsuite.classifier import Answer, Question
from flsuite.data.loading import load_dataset
from flsuite.experiments.launch import execute
from flsuite.flower import apps
from flsuite.flower.exchange import GridExchange
from flsuite.flower.pairwise.server import PairwiseExchange
from flsuite.privacy.entropy import Entropy
from flsuite.privacy.noisy_scores import HeldOutCounts
from flsuite.privacy.pairwise_masks import Masker
from flsuite.server.checkpoint import Checkpoint
from flsuite.server.rosters import Rosters
from flsuite.site.answering.masking import MaskingSite
from flsuite.site.answering.node import Node
from flsuite.site.ledger.database import Ledger
from flsuite.site.ledger.sums import SumsRecord
from flsuite.store.records import RunRecord

pytestmark = pytest.mark.slow

PAIRWISE = {"data": {"name": "digits", "clients": 4}, "secagg": "pairwise"}
LOGISTIC = PAIRWISE | {"model": {"name": "logistic"}, "strategy": "fedavg", "rounds": 8}
BAYES = PAIRWISE | {"model": {"name": "naive-bayes"}}
WORDS = BAYES | {"data": {"name": "enron", "clients": 3, "features": "hashed", "buckets": 4096}}
SHARED = {"epsilon": 1.0, "noise": "shared"}


def fail(monkeypatch, when, part=MaskingSite):
    """If `when(site, round)`, a site gives no masked answer or, as a Node, no reply at all."""
    serve = part.serve

    def failing(self, request, *rest):
        if when(request.site, request.question.round):
            raise RunError("it is away")
        return serve(self, request, *rest)

    monkeypatch.setattr(part, "serve", failing)


def watch_sums(monkeypatch):
    """By round: each sum that the server has unmasked."""
    ask, totals = PairwiseExchange.ask, defaultdict(list)

    def watched(self, requests, layout):
        outcome = ask(self, requests, layout)
        if outcome.total:
            totals[requests[0].question.round].append(outcome.total)
        return outcome

    monkeypatch.setattr(PairwiseExchange, "ask", watched)
    return totals


@pytest.mark.usefixtures("messages")
def test_the_model_is_the_plain_one_in_as_many_exchanges(tmp_path, monkeypatch):
    plain, send, exchanges = run(tmp_path, LOGISTIC, secagg=False)[1], GridExchange.send, []
    monkeypatch.setattr(GridExchange, "send", lambda *given: exchanges.append(0) or send(*given))
    assert_same_model(run(tmp_path, LOGISTIC)[1], plain, atol=1e-4)
    plan = plan_of(LOGISTIC, load_dataset(settings_of(LOGISTIC)).schema)
    assert len(exchanges) == len(plan.steps) + 1  # and the final scoring


@pytest.mark.usefixtures("messages")
def test_a_plain_request_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(apps, "_exchange", lambda grid, settings, _: GridExchange(grid, settings))
    with pytest.raises(RefusalError, match="only under pairwise masks"):
        run(tmp_path, BAYES)


@pytest.mark.usefixtures("messages")
def test_the_server_never_trains_on_masks_that_did_not_cancel(tmp_path, monkeypatch):
    monkeypatch.setattr("flsuite.site.answering.masking._terms", lambda *_: os.urandom(32))
    with pytest.raises(RunError, match="did not cancel"):
        run(tmp_path, LOGISTIC)


@pytest.mark.usefixtures("either_way")
def test_a_site_that_is_gone_costs_one_round(tmp_path, monkeypatch):
    fail(monkeypatch, lambda site, number: site == "site-2" and number >= 3, Node)
    record, _ = run(tmp_path, LOGISTIC)
    assert [entry.round for entry in record.rounds] == [1, 2, 4, 5, 6, 7, 8]
    assert {(a.site, a.round) for a in record.absences} == {("site-2", n) for n in range(3, 10)}


@pytest.mark.parametrize(
    ("lost", "kept", "absent"),
    [({3}, [1, 2, 4, 5, 6, 7, 8], [3, 4]), (range(1, 9), [2, 4, 5, 7, 8], range(1, 9))],
)
@pytest.mark.usefixtures("messages")
def test_a_site_that_replies_again_is_tried_again(tmp_path, monkeypatch, lost, kept, absent):
    fail(monkeypatch, lambda site, number: site == "site-2" and number in lost)
    record, _ = run(tmp_path, LOGISTIC)
    assert [entry.round for entry in record.rounds] == kept
    assert [absence.round for absence in record.absences] == list(absent)


@pytest.mark.usefixtures("either_way")
def test_drop_outs_lose_rounds_and_not_the_run(tmp_path):
    record, _ = run(tmp_path, LOGISTIC, faults={"dropout": 0.1})
    dropped = {a.round for a in record.absences if "faults.dropout" in a.reason}
    assert dropped
    assert {entry.round for entry in record.rounds} == set(range(1, 9)) - dropped
    assert record.scores.accuracy > 0.8


@pytest.mark.parametrize("number", [0, 1], ids=["survey", "only-round"])
@pytest.mark.usefixtures("messages")
def test_a_round_that_the_run_needs_fails_it_until_the_site_is_back(tmp_path, monkeypatch, number):
    settings = settings_of(BAYES | {"data": {"name": "breast-cancer"}}, privacy=SHARED)
    with monkeypatch.context() as patch:
        fail(patch, lambda *asked: asked == ("site-2", number))
        step = f"round {number}" if number else "a survey"
        with pytest.raises(RunError, match=rf"{step} needs .*pairwise.*site-2: it is away"):
            execute(settings, tmp_path, 1)
    execute(settings, tmp_path, 1)
    assert RunRecord.load(*tmp_path.glob("runs/*")).status == "complete"


class Killed(BaseException):
    pass


SERVERS_STEPS = [(Rosters, "choose"), (GridExchange, "send"), (Checkpoint, "save")]
SITES_STEPS = [(SumsRecord, "enter"), (Ledger, "answer"), (Masker, "mask")]


def kill(patch, steps, error, moment, is_victim):
    """Raise at that moment: there is one before and one after each step. The list says if so."""
    moments, came = itertools.count(), []

    def tick():
        if is_victim() and next(moments) == moment:
            came.append(moment)
            raise error

    def around(step):
        def call(*arguments, **named):
            tick()
            result = step(*arguments, **named)
            tick()
            return result

        return call

    for owner, name in steps:
        patch.setattr(owner, name, around(getattr(owner, name)))
    return came


@pytest.mark.parametrize(
    ("steps", "error"), [(SERVERS_STEPS, Killed), (SITES_STEPS, RunError)], ids=["server", "site"]
)
@pytest.mark.usefixtures("messages")
def test_no_crash_yields_two_sums_for_one_round(tmp_path, tiny_enron, monkeypatch, steps, error):
    """After the crash, the run is made with a site away, and then again with all.

    A site's crash merely skips a gradient round. It is the survey that is asked again.
    """
    study = WORDS | {"model": {"name": "logistic"}, "rounds": 3}
    settings = settings_of(study, privacy=SHARED, data={"features": "tfidf", "buckets": 16})
    totals, asked, at = watch_sums(monkeypatch), defaultdict(set), []
    serve, greet = MaskingSite.serve, Node.greet

    def watched(self, request, roster):
        at.append(request.site)
        asked[request.question.round].add(frozenset(roster))
        return serve(self, request, roster)

    def without_one(node):
        if node.sites == ["site-3"]:
            raise RunError("it is away")
        return greet(node)

    monkeypatch.setattr(MaskingSite, "serve", watched)
    for moment in itertools.count():
        out = tmp_path / str(moment)
        totals.clear()
        asked.clear()
        with monkeypatch.context() as patch, suppress(Killed, RunError):
            came = kill(patch, steps, error, moment, lambda: error is Killed or at[-1] == "site-2")
            execute(settings, out, 1)
        if not came:
            break
        with monkeypatch.context() as patch, suppress(RunError):
            patch.setattr(Node, "greet", without_one)
            execute(settings, out, 1)
        execute(settings, out, 1)
        assert RunRecord.load(*out.glob("runs/*")).status == "complete"
        assert all(len(rosters) == 1 for rosters in asked.values())
        for sums in totals.values():
            np.testing.assert_equal(sums, sums[:1] * len(sums))
    assert moment >= 6 * settings.rounds


@pytest.mark.usefixtures("either_way")
def test_a_sum_that_a_crash_lost_comes_again_unchanged(tmp_path, tiny_enron, monkeypatch):
    settings, totals = settings_of(WORDS, privacy=SHARED), watch_sums(monkeypatch)
    with monkeypatch.context() as patch:
        kill(patch, [(Checkpoint, "save")], Killed, 0, lambda: True)
        with pytest.raises(Killed):
            execute(settings, tmp_path, 1)
    execute(settings, tmp_path, 1)
    np.testing.assert_equal(*totals[1])


@pytest.mark.parametrize(("colluders", "away"), [(0, 0), (1, 0), (3, 0), (1, 1)])
@pytest.mark.usefixtures("either_way")
def test_the_unmasked_sum_has_noise_of_the_stated_size(
    tmp_path, tiny_enron, monkeypatch, colluders, away
):
    changes = {"privacy": SHARED | {"colluders": colluders}, "data": {"clients": 5}}
    dataset, totals = load_dataset(settings_of(WORDS, **changes)), watch_sums(monkeypatch)
    there, choose = dataset.trainers[away:], Rosters.choose
    monkeypatch.setattr(Rosters, "choose", lambda self, n, _, least: choose(self, n, there, least))
    run(tmp_path, WORDS, **changes)
    plan, question = plan_of(WORDS, dataset.schema, **changes), Question(1, {})
    answers = [plan.classifier.answer(question, dataset.train(site), None) for site in there]
    noise = totals[1][0]["sums"] - sum(answer.arrays["sums"] for answer in answers)
    # The sums have 98% of the budget and a sensitivity of 1, to which rounding adds 1.6%.
    honest = 1.016 * plan.releases[0].multiplier / 0.98**0.5
    stated = honest * (len(there) / (len(there) - colluders)) ** 0.5
    assert noise.std() == pytest.approx(stated, rel=0.045)
    assert abs(noise.mean()) < 0.07 * stated


@pytest.mark.parametrize(
    ("privacy", "times"),
    [
        # Rényi's account needs 8% more than the exact one, and the colluder's share comes on top.
        (SHARED | {"colluders": 0}, 1.09),
        (SHARED, 1.09 * (5 / 4) ** 0.5),
        ({"epsilon": 1.0}, 5**0.5),
    ],
)
def test_the_scores_have_nearly_central_noise_if_it_is_shared(
    tmp_path, monkeypatch, privacy, times
):
    """Ten classes give a hundred counts in each run."""
    study = BAYES | {"data": {"name": "digits", "clients": 5}}
    privacy, noises = privacy | {"scores": "noisy", "repeatable": True}, []
    totals = watch_sums(monkeypatch)
    monkeypatch.setattr(HeldOutCounts, "answer", lambda *_: Answer({"counts": np.zeros((10, 10))}))
    for seed in range(6):
        record = run(tmp_path, study, privacy=privacy, seed=seed)[0]
        noises.append(totals[2].pop()["counts"])
    central = 3.7306  # Balle and Wang's, for epsilon 1 and delta 1e-5
    assert np.std(noises) == pytest.approx(times * central, rel=0.08)
    stated = re.search(r"standard deviation of ([\d.]+)\.", " ".join(record.data.notes))
    assert float(stated[1]) == pytest.approx(times * central, rel=0.02)


def test_every_sum_has_its_whole_noise_where_one_site_draws_for_others(
    tmp_path, tiny_enron, monkeypatch
):
    """In the first rounds five of the sites draw their own shares, and in the fourth none."""
    study = WORDS | {"model": {"name": "logistic"}, "rounds": 4}
    changes = {"privacy": SHARED | {"colluders": 4}, "data": {"clients": 12, "partition": "iid"}}
    plan = plan_of(study, load_dataset(settings_of(study, **changes)).schema, **changes)
    totals, skellam, draws = watch_sums(monkeypatch), Entropy.skellam, []
    monkeypatch.setattr(Entropy, "skellam", lambda *given: draws.append(0) or skellam(*given))
    monkeypatch.setattr(type(plan.classifier), "clipped_sum", lambda _, w, *__: np.zeros(len(w)))
    run(tmp_path, study, **changes)
    assert len(draws) == 2 * (6 + 6 + 6 + 1)  # the gradient and the count of rows
    for number in (1, 2, 3, 4):
        noise = totals[number][0]["gradient"]
        part = plan.steps[number].layout(Question(number, {"weights": noise}))["gradient"]
        assert noise.std() == pytest.approx(part.noise * (12 / 8) ** 0.5, rel=0.04)


def test_the_audit_catches_a_run_whose_shares_were_left_out(tmp_path, monkeypatch):
    write_tiny_enron(tmp_path, 400)
    monkeypatch.setenv("FLSUITE_DATA", str(tmp_path))
    changes = {"privacy": SHARED | {"repeatable": True}, "audit": True}
    assert run(tmp_path, WORDS, **changes)[0].audit.epsilon_lower < 1
    monkeypatch.setattr(Entropy, "skellam", lambda _, variance, shape: np.zeros(shape, np.int64))
    assert run(tmp_path, WORDS, **changes)[0].audit.epsilon_lower > 1
