import numpy as np
import pytest
import torch
from flwr.app import ArrayRecord, Message, Metadata, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAvg
from runs import LSTM, assert_same_model, made_up_mails, parameters, run, settings_of, slow_logits

import flsuite
from fl_lstm.model import Lstm
from flclassificationdata.rows import Rows, Schema, Sequences
from flsuite.classifier import Total
from flsuite.learning.networks import flatten
from flsuite.protocol.checks import add_up


@pytest.fixture
def lstm():
    settings = settings_of(LSTM, model={"tokens": 25}, device="cpu")
    return Lstm(settings, Schema(("ham", "spam"), "sequences", 20))


def test_batches_of_like_length_predict_as_single_mails_do(lstm):
    rng = np.random.default_rng(0)
    rows, model = made_up_mails(rng, 300), lstm.start(rng).model
    assert model["weights"].size == 15_426
    network = lstm.restore(model["weights"])
    slow = torch.stack([slow_logits(network, rows.x, row, 25) for row in range(300)])
    np.testing.assert_allclose(lstm.predict(model, rows.x), slow.log_softmax(1).detach(), atol=1e-6)


def test_word_dropout_trains_as_on_mails_that_lack_those_words(lstm):
    rows = made_up_mails(np.random.default_rng(0), 30)
    weights = lstm.initial_weights(np.random.default_rng(1))
    settings = settings_of(LSTM, model={"tokens": 25, "word_dropout": 0.4}, device="cpu")
    ours, _ = Lstm(settings, lstm.schema).train(weights, rows, 0.003, np.random.default_rng(2))

    rng, x = np.random.default_rng(2), rows.x
    mails = [
        [w for w in mail if rng.random() >= 0.4] for mail in np.split(x.tokens, x.offsets[1:-1])
    ]
    offsets = np.cumsum([0, *map(len, mails)])
    fewer = Sequences(np.array([w for mail in mails for w in mail]), offsets, x.vectors)
    assert 0.5 < offsets[-1] / len(x.tokens) < 0.7
    np.testing.assert_array_equal(ours, lstm.train(weights, Rows(fewer, rows.y), 0.003, rng)[0])


def test_a_round_equals_pytorchs_adam_on_single_mails(lstm):
    rows = made_up_mails(np.random.default_rng(0), 30)
    weights = lstm.initial_weights(np.random.default_rng(1))
    ours, _ = lstm.train(weights, rows, 0.003, np.random.default_rng(2))

    network = lstm.restore(weights)
    optimiser = torch.optim.Adam(network.parameters(), 0.003)
    batches = lstm.batches(rows.x, 8, np.random.default_rng(2))
    assert sorted(np.concatenate(batches)) == list(range(30))
    for batch in batches:
        logits = torch.stack([slow_logits(network, rows.x, row, 25) for row in batch])
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(logits, torch.tensor(rows.y[batch])).backward()
        optimiser.step()
    np.testing.assert_allclose(ours, flatten(network), atol=5e-5)


def test_fedavg_equals_flowers_own_on_the_same_answers(lstm):
    rng = np.random.default_rng(0)
    state = lstm.start(rng)
    question = lstm.question(state, 1)
    answers = {
        f"site-{n}": lstm.answer(question, made_up_mails(rng, n), rng).arrays for n in (9, 20, 70)
    }
    total = Total(add_up(answers.values(), lstm.layout(question)), {})
    ours = lstm.update(state, question, total).model["weights"]

    replies = []
    for node, answer in enumerate(answers.values()):
        rows = int(answer["rows"][0])
        trained = ArrayRecord([state.model["weights"] + answer["change"] / rows])
        content = RecordDict({"arrays": trained, "metrics": MetricRecord({"num-examples": rows})})
        metadata = Metadata(1, "", node, 1, "", "", 0.0, 1.0, "train")
        replies.append(Message(content, metadata=metadata))
    theirs, _ = FedAvg().aggregate_train(1, replies)
    assert np.abs(ours - state.model["weights"]).max() > 1e-3
    np.testing.assert_allclose(ours, theirs.to_numpy_ndarrays()[0], atol=1e-7)


@pytest.mark.slow
def test_a_seed_gives_one_model_on_any_number_of_cores(tmp_path, tiny_enron):
    record, first = run(tmp_path, LSTM, cores=1)
    assert record.scores.f1 > 0.9
    assert_same_model(first, run(tmp_path, LSTM, cores=3)[1])
    other = run(tmp_path, LSTM, seed=1)[1]
    assert not np.allclose(parameters(first)["weights"], parameters(other)["weights"])


def test_the_model_travels_once_a_round_and_the_vectors_never(tmp_path, tiny_enron):
    record, _ = run(tmp_path, LSTM)
    for entry in record.rounds:
        assert len(entry.sites) == 6
        for site in entry.sites.values():
            assert 4 * 15_426 < site.bytes_sent < 70_000
            assert 4 * 15_426 < site.bytes_received < 70_000


def test_asking_for_a_missing_gpu_is_an_error(lstm, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ValueError, match="finds no GPU"):
        _ = Lstm(settings_of(LSTM, device="cuda"), lstm.schema).device


def test_predict_leaves_the_callers_threads_as_they_were(tmp_path, tiny_enron):
    folder, before = run(tmp_path, LSTM, rounds=1)[1], torch.get_num_threads()
    (tmp_path / "a.eml").write_text("Subject: hello\n\nsome words\n")
    torch.set_num_threads(3)
    try:
        assert len(flsuite.predict(folder, tmp_path / "a.eml")) == 1
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)
