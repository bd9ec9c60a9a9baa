"""Many sites without messages: the same run as with Flower's messages, to the bit and the byte."""

import hashlib
import itertools
import threading
import weakref
from dataclasses import replace

import numpy as np
import pytest
from flwr.app import Message
from record_fixtures import outcome, scores_of, tally_of
from runs import assert_same_model, run

from fl_logreg.lockstep import Lockstep
from flclassificationdata.seeds import stream
from flsuite.classifier import Question
from flsuite.flower import internals, wire
from flsuite.flower.engines import direct
from flsuite.flower.sizes import Sizes
from flsuite.learning.linear import LinearClassifier
from flsuite.outcomes.class_scores import tallies
from flsuite.outcomes.tally import FINAL_BINS
from flsuite.privacy.pairwise_masks import Masker
from flsuite.protocol.checks import RunningSum
from flsuite.protocol.messages import Meters, Reply, Request, StepName
from flsuite.site.answering.node import Node

STUDY = {
    "data": {"name": "digits", "clients": 9, "partition": "dirichlet"},
    "model": {"name": "logistic"},
    "strategy": "fedavg",
    "rounds": 3,
}
CANCER = {"data": {"name": "breast-cancer", "partition": "iid"}}
RUN_IDS = itertools.count(2**62)  # all of one length


@pytest.fixture
def steady_meters(monkeypatch):
    """Times and memory have more digits or fewer from one run to the next."""
    fields = wire.reply_fields

    def steady(reply):
        meters = Meters(train_loss=reply.meters.train_loss, train_cpu_s=reply.answer and 1)
        return fields(replace(reply, meters=meters))

    monkeypatch.setattr(wire, "reply_fields", steady)


def both_ways(tmp_path, monkeypatch, **changes):
    ours = run(tmp_path, STUDY, **changes)
    monkeypatch.setattr(direct, "is_direct", lambda *_: False)
    return ours, run(tmp_path, STUDY, **changes)


def traffic(record):
    return [
        {name: (site.bytes_sent, site.bytes_received) for name, site in entry.sites.items()}
        for entry in record.rounds
    ]


@pytest.mark.slow
@pytest.mark.usefixtures("steady_meters")
@pytest.mark.parametrize(
    ("changes", "batched"),
    [
        ({}, True),
        (CANCER | {"model": {"penalty": 0.01, "epochs": 2, "batch_size": 7}}, True),
        ({"strategy": "fault-tolerant", "faults": {"dropout": 0.2}}, True),
        (CANCER | {"strategy": "median", "faults": {"poison": 0.2}}, True),
        (CANCER | {"compress": {"bits": 4}, "personalise": True}, True),
        (CANCER | {"privacy": {"epsilon": 9.0, "repeatable": True, "unit": "client"}}, True),
        (CANCER | {"privacy": {"mechanism": "laplace", "epsilon": 9.0, "repeatable": True}}, False),
        (CANCER | {"privacy": {"epsilon": 9.0, "repeatable": True, "scores": "noisy"}}, False),
        (CANCER | {"model": {"name": "naive-bayes"}, "rounds": 1, "strategy": None}, False),
        ({"data": {"clients": 3}, "strategy": "scaffold"}, False),
        ({"mode": "central"}, False),
        ({"secagg": "pairwise", "faults": {"dropout": 0.04}, "rounds": 5}, True),
        ({"secagg": "pairwise", "compress": {"bits": 4}}, True),
        ({"privacy": {"epsilon": 9.0, "repeatable": True, "noise": "shared"}}, False),
    ],
)
def test_a_run_is_the_same_without_messages(tmp_path, monkeypatch, changes, batched):
    calls, train = [], Lockstep.run
    monkeypatch.setattr(Lockstep, "run", lambda *given: calls.append(0) or train(*given))
    monkeypatch.setattr("secrets.randbits", lambda bits: next(RUN_IDS))
    (ours, folder), (theirs, other) = both_ways(tmp_path, monkeypatch, **changes)
    assert bool(calls) == batched
    assert_same_model(folder, other, atol=0)
    assert traffic(ours) == traffic(theirs)
    assert ours.absences == theirs.absences
    for one, two in zip(ours.rounds, theirs.rounds, strict=True):
        for name, site in one.sites.items():
            assert site.train_loss == two.sites[name].train_loss
            assert bool(site.scores) == bool(twin := two.sites[name].scores)
            if site.scores:
                assert site.scores.confusion == twin.confusion
                assert site.scores.auc == pytest.approx(twin.auc, rel=1e-5)


@pytest.mark.parametrize("changes", [{}, {"strategy": "scaffold"}, {"secagg": "pairwise"}])
def test_each_site_has_the_cpu_time_that_it_would_take_alone(tmp_path, monkeypatch, changes):
    """On this clock a site takes 1 s and 1 ms a row, 7 s for each mask, and a batch no time."""
    clock, train, mask = [0.0], LinearClassifier.train, Masker.mask

    def alone(self, weights, rows, *rest):
        clock[0] += 1 + len(rows) / 1000
        return train(self, weights, rows, *rest)

    def masking(self, values, others, *rest):
        clock[0] += 7 * len(others)
        return mask(self, values, others, *rest)

    monkeypatch.setattr("time.thread_time", lambda: clock[0])
    monkeypatch.setattr(LinearClassifier, "train", alone)
    monkeypatch.setattr(Masker, "mask", masking)
    record, _ = run(tmp_path, STUDY, cores=1, rounds=4, **changes)
    masks = 7 * 8 * ("secagg" in changes)
    for entry in record.rounds[1:]:  # the first has the survey too
        times = [entry.sites[site.name].train_cpu_s for site in record.data.sites]
        assert times == pytest.approx([masks + 1 + s.rows_train / 1000 for s in record.data.sites])


def test_sizes_are_flowers_wherever_a_length_takes_another_byte():
    internals.identify(2**62, internals.SERVER_NODE_ID)
    lengths = [*range(0, 70), *range(16_100, 16_400, 7), 2**21 - 100, 2**21]
    for length, step in zip(lengths, itertools.cycle(StepName)):
        arrays, sizes = {"w": np.zeros(length, np.uint8)}, Sizes(300)
        request = Request("Zürich", step, Question(length, arrays))
        message = wire.message(request, wire.pack_requests([request])["Zürich"], 300)
        assert sizes.of_request(request) == internals.size(message)
        internals.set_id(message, "f" * internals.ID_LENGTH)
        reply = Reply(arrays, None, Meters(process="é" * (length % 70), train_loss=length / 7))
        real = internals.size(Message(wire.pack_reply(reply), reply_to=message))
        assert sizes.of_reply(request, reply) == real


@pytest.mark.parametrize("classes", [2, 5])
def test_sites_that_are_scored_together_keep_their_own_scores(classes):
    rng, sizes = np.random.default_rng(classes), [1, 30, 4, 9, 2, 17]
    labels = rng.integers(0, classes, sum(sizes))
    predictions = np.log(rng.dirichlet(np.ones(classes), len(labels)))
    parts = zip(*(np.split(a, np.cumsum(sizes)[:-1]) for a in (predictions, labels)), strict=True)
    alone = [tally_of(*own, FINAL_BINS) for own in parts]
    together = tallies(predictions, labels, sizes, FINAL_BINS)
    np.testing.assert_equal(together, alone)
    assert outcome(classes).scores_of_each(together) == list(map(scores_of, alone))


@pytest.mark.slow
def test_a_site_that_hangs_or_raises_is_named_and_the_others_go_on(tmp_path, monkeypatch):
    serve, released = Node.serve, threading.Event()

    def faulty(node, request, *rest):
        if request.step == StepName.TRAINING and request.site == "site-2":
            released.wait()
        if request.step == StepName.TRAINING and request.site == "site-5":
            raise KeyError("the text of a mail")
        return serve(node, request, *rest)

    monkeypatch.setattr(Node, "serve", faulty)
    record, _ = run(
        tmp_path, STUDY, model={"name": "naive-bayes"}, rounds=1, strategy=None, deadline=0.5
    )
    released.set()
    assert {absence.site: absence.reason for absence in record.absences} == {
        "site-2": "gave no reply within 0.5 s",
        "site-5": "KeyError; the site's log has the details",
    }


@pytest.mark.slow
def test_the_first_site_may_sit_out_masked_rounds_that_the_others_share(tmp_path, monkeypatch):
    serve = Node.serve

    def away(node, request, *rest):
        if request.site == "site-1" and 3 <= request.question.round <= 7:
            raise KeyError
        return serve(node, request, *rest)

    monkeypatch.setattr(Node, "serve", away)
    (ours, folder), (theirs, other) = both_ways(tmp_path, monkeypatch, secagg="pairwise", rounds=8)
    assert_same_model(folder, other, atol=0)
    assert len(ours.rounds) == 7
    assert ours.absences == theirs.absences


def test_an_answer_is_let_go_once_it_is_added(tmp_path, monkeypatch):
    add, seen, alive = RunningSum.add, [], []

    def watched(total, answer):
        seen.append(weakref.ref(answer["counts"]))
        alive.append(sum(own() is not None for own in seen))
        add(total, answer)

    monkeypatch.setattr(RunningSum, "add", watched)
    monkeypatch.setattr("flsuite.server.intake._VALUES_AT_ONCE", 0)  # as if they were large
    run(tmp_path, STUDY, model={"name": "naive-bayes"}, rounds=1, strategy=None)
    assert len(alive) >= 9
    assert max(alive) <= 2


def test_a_stream_is_seeded_by_its_digest_as_a_number():
    for number in range(200):
        digest = hashlib.sha256(repr((3, "answer", str(number))).encode()).digest()
        slow = np.random.default_rng(int.from_bytes(digest))
        assert stream(3, "answer", number).bit_generator.state == slow.bit_generator.state
