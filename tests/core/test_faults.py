"""One faulty site among five: the run goes on without it, and names it."""

import threading
from dataclasses import replace

import numpy as np
import pytest
from record_fixtures import tally_of
from runs import BAYES, assert_same_model, run

from flsuite.flower import wire
from flsuite.privacy.fixedpoint import FixedPoint
from flsuite.site.answering.node import Node

OTHERS = {"sites": ["site-1", "site-2", "site-4", "site-5"]}


def spoil_site_3(monkeypatch, spoil):
    honest = Node.serve

    def serve(node, request, *masked):
        reply = honest(node, request, *masked)
        return spoil(reply) if request.site == "site-3" and reply.answer else reply

    monkeypatch.setattr(Node, "serve", serve)


def answering(**arrays):
    return lambda reply: replace(reply, answer=reply.answer | arrays)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda reply: {}["the text of a mail"], "KeyError; the site's log has the details"),
        (answering(counts=np.full(10, np.nan)), "answered counts with NaN or infinity"),
        (answering(counts=np.ones(1)), "answered counts in shape (1,), not (10,)"),
        (lambda reply: replace(reply, answer=None), "sent no answer"),
        (
            lambda reply: replace(reply, tally=tally_of(np.zeros((1, 2)), np.zeros(1, int), 8)),
            "sent scores in a wrong shape",
        ),
    ],
)
def test_a_site_that_raises_or_answers_badly(tmp_path, monkeypatch, spoil, reason):
    without = run(tmp_path, BAYES, data=OTHERS)[1]
    spoil_site_3(monkeypatch, spoil)
    record, folder = run(tmp_path, BAYES)
    assert [(absence.site, absence.reason) for absence in record.absences] == [("site-3", reason)]
    assert_same_model(folder, without)


def test_a_reply_that_cannot_be_read(tmp_path, monkeypatch, messages):
    pack = wire.pack_reply

    def garbled(reply):
        content = pack(reply)
        if reply.answer == {}:
            content["reply"]["answer"] = b"noise"
        return content

    spoil_site_3(monkeypatch, lambda reply: replace(reply, answer={}))
    monkeypatch.setattr(wire, "pack_reply", garbled)
    (absence,) = run(tmp_path, BAYES)[0].absences
    assert (absence.site, absence.reason) == ("site-3", "sent a reply that cannot be read")


def test_a_masked_answer_in_a_wrong_shape(tmp_path, monkeypatch):
    without, encode = run(tmp_path, BAYES, data=OTHERS)[1], FixedPoint.encode

    def too_short(code, answer):
        return encode(code, answer)[: -1 if "short" in answer else None]

    spoil_site_3(
        monkeypatch, lambda reply: answering(short=0)(reply) if "sums" in reply.answer else reply
    )
    monkeypatch.setattr(FixedPoint, "encode", too_short)
    record, folder = run(tmp_path, BAYES, secagg=True)
    assert [absence.site for absence in record.absences] == ["site-3"]
    assert_same_model(folder, without, atol=1e-4)


@pytest.mark.slow
def test_a_site_that_hangs_holds_up_nobody_even_on_one_core(tmp_path, monkeypatch):
    without, released = run(tmp_path, BAYES, data=OTHERS)[1], threading.Event()
    spoil_site_3(monkeypatch, lambda reply: released.wait() and reply)
    try:
        record, folder = run(tmp_path, BAYES, cores=1, deadline=3.0)
    finally:
        released.set()
    assert [absence.site for absence in record.absences] == ["site-3"]
    assert_same_model(folder, without)
