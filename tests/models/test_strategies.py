"""FedAvgM, `flwr:NAME` and fault tolerance, against Flower's strategies on the same answers."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest
from flwr.app import ArrayRecord, ConfigRecord, Message, Metadata, MetricRecord, RecordDict
from flwr.common import Code, FitRes, Status, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.server.strategy import FaultTolerantFedAvg
from flwr.serverapp import strategy as flowers
from runs import assert_same_model, parameters, run

from flsuite.learning.gradient import GradientClassifier
from flsuite.protocol.messages import QuorumError
from flsuite.site.answering.node import Node

LOGISTIC = {"data": {"name": "digits", "partition": "dirichlet"}, "model": {"name": "logistic"}}


@pytest.fixture
def answers(monkeypatch, messages):
    """By round: the weights that the server sent, and each site's trained weights and rows."""
    seen, answer = {}, GradientClassifier.answer

    def tapped(self, question, rows, rng):
        result, sent = answer(self, question, rows, rng), question.arrays["weights"]
        trained = sent + result.arrays["change"].astype(float) / len(rows)
        seen.setdefault(question.round, (sent.astype(float), []))[1].append((trained, len(rows)))
        return result

    monkeypatch.setattr(GradientClassifier, "answer", tapped)
    return seen


def aggregated(flower, number, trained):
    replies = [
        Message(
            RecordDict({"a": ArrayRecord([w]), "m": MetricRecord({"num-examples": rows})}),
            metadata=Metadata(1, "", node, 1, "", "", 0.0, 1.0, "train"),
        )
        for node, (w, rows) in enumerate(trained)
    ]
    (weights,) = flower.aggregate_train(number, replies)[0].to_numpy_ndarrays()
    return weights


@pytest.mark.parametrize(("momentum", "rate"), [(0.9, 1.0), (0.5, 0.3)])
def test_fedavgm_equals_flowers(tmp_path, answers, momentum, rate):
    model = {"momentum": momentum, "server_rate": rate}
    folder = run(tmp_path, LOGISTIC, strategy="fedavgm", rounds=5, model=model)[1]
    flower = flowers.FedAvgM(server_momentum=momentum, server_learning_rate=rate)
    flower.current_arrays = ArrayRecord([answers[1][0]])
    ours = [*(answers[number][0] for number in range(2, 6)), parameters(folder)["weights"]]
    for number, weights in enumerate(ours, 1):
        theirs = aggregated(flower, number, answers[number][1])
        np.testing.assert_allclose(weights, theirs, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("FedAvgM", {"server_momentum": 0.7}),
        ("FedYogi", {"eta": 0.05}),
        ("FedAdagrad", {}),
        ("FedTrimmedAvg", {"beta": 0.34}),
    ],
)
def test_a_named_strategy_of_flowers_aggregates_as_one_that_lives_on(
    tmp_path, answers, name, params
):
    keys = {"data": {"name": "breast-cancer", "clients": 3, "partition": "quantity"}, "rounds": 3}
    folder = run(tmp_path, LOGISTIC, strategy=f"flwr:{name}", params=params, **keys)[1]
    flower = getattr(flowers, name)(**params)
    grid = SimpleNamespace(get_node_ids=lambda: [2, 3, 4])
    for number, weights in enumerate(
        [answers[2][0], answers[3][0], parameters(folder)["weights"]], 1
    ):
        flower.configure_train(number, ArrayRecord([answers[number][0]]), ConfigRecord(), grid)
        theirs = aggregated(flower, number, answers[number][1])
        np.testing.assert_allclose(weights, theirs, atol=1e-5)


def test_fault_tolerant_equals_flowers_and_finishes_every_round_with_a_quorum(tmp_path, answers):
    record, folder = run(
        tmp_path, LOGISTIC, strategy="fault-tolerant", rounds=20, faults={"dropout": 0.45}
    )
    weights, aggregated = np.zeros(650), []
    for number in range(1, 21):
        sent, trained = answers.get(number, (weights, []))
        np.testing.assert_allclose(sent, weights, atol=1e-6)
        assert len(trained) == 5 - sum(absence.round == number for absence in record.absences)
        ok = Status(Code.OK, "")
        results = [(None, FitRes(ok, ndarrays_to_parameters([w]), n, {})) for w, n in trained]
        failures = [Exception()] * (5 - len(trained))
        if theirs := FaultTolerantFedAvg().aggregate_fit(number, results, failures)[0]:
            (weights,) = parameters_to_ndarrays(theirs)
            aggregated.append(number)
    np.testing.assert_allclose(parameters(folder)["weights"], weights, atol=1e-6)
    assert [entry.round for entry in record.rounds] == aggregated
    received = [site.bytes_received for entry in record.rounds[1:] for site in entry.sites.values()]
    assert max(received) < 1.1 * min(received)
    assert 5 < len(aggregated) < 20
    assert record.totals.rows_test == sum(site.rows_test for site in record.data.sites)


def test_drop_outs_follow_the_seed_and_are_the_same_under_masks(tmp_path):
    changes = {"strategy": "fault-tolerant", "rounds": 5, "faults": {"dropout": 0.4}}
    (plain, one), (secure, other) = (
        run(tmp_path, LOGISTIC, secagg=s, **changes) for s in (False, True)
    )
    assert len(plain.rounds) < 5
    assert {(a.round, a.site) for a in plain.absences} == {
        (a.round, a.site) for a in secure.absences
    }
    assert_same_model(one, other, atol=1e-4)


def test_other_strategies_fail_without_a_quorum_and_so_does_a_run_with_no_round(tmp_path):
    with pytest.raises(QuorumError, match=r"round \d+ needs 3 .*dropped out"):
        run(tmp_path, LOGISTIC, rounds=20, faults={"dropout": 0.45})
    with pytest.raises(QuorumError, match="no round had 3"):
        run(tmp_path, LOGISTIC, strategy="fault-tolerant", rounds=2, faults={"dropout": 0.99})


@pytest.mark.slow
def test_a_site_that_misses_the_deadline_is_left_out_and_named(tmp_path, monkeypatch):
    serve, late = Node.serve, threading.Event()

    def hanging(node, request, *rest):
        if request.question.round == 2:
            late.set()
        elif (request.site, request.question.round) == ("site-3", 1):
            late.wait(60)
        return serve(node, request, *rest)

    monkeypatch.setattr(Node, "serve", hanging)
    record, _ = run(tmp_path, LOGISTIC, strategy="fault-tolerant", rounds=2, deadline=3.0)
    assert [(a.round, a.site, a.reason) for a in record.absences] == [
        (1, "site-3", "gave no reply within 3 s")
    ]
    assert len(record.rounds) == 2
