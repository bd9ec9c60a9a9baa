"""What the shared network code gives a plug-in: buffers that travel, and a check of the GPU."""

import numpy as np
import pytest
import torch
from runs import LSTM, TORCH, plan_of, settings_of
from torch import nn

from flclassificationdata.errors import InputError, RefusalError
from flclassificationdata.rows import Rows, Schema
from flsuite.learning import gpu_check
from flsuite.plugins import NetworkClassifier, SiteContext, Total

TABLE = Schema(("a", "b"), "dense", 4, tuple("wxyz"))
BASE = {"data": {"name": "digits"}, "model": {"name": "logistic", "learning_rate": 0.05}}


class Normed(NetworkClassifier):
    def network(self):
        network = nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 2))
        network.register_buffer("mask", torch.full((2,), -torch.inf))
        network.register_buffer("order", torch.tensor([3, 2**30 + 1]))
        return network

    def inputs(self, x, index):
        return [x[index]]

    def initial_weights(self, rng):
        return np.r_[np.ones(4), np.zeros(14)].astype(np.float32)


def test_a_plug_in_with_batch_norm_predicts_as_well_as_it_trains():
    rng = np.random.default_rng(0)
    x = rng.normal(50, 5, (1000, 4)).astype(np.float32)
    rows, classifier = Rows(x, (x[:, 0] > 50).astype(int)), Normed(settings_of(BASE), TABLE)
    state = classifier.start(rng)
    for number in (1, 2, 3):
        question = classifier.question(state, number)
        arrays = classifier.respond(question, rows, SiteContext("", rng)).arrays
        assert arrays.keys() == classifier.layout(question).keys()
        state = classifier.update(state, question, Total(arrays, {}))
    assert np.mean(classifier.predict(state.model, x).argmax(axis=1) == rows.y) > 0.95
    assert classifier.load(state.model).order.tolist() == [3, 2**30 + 1]
    without = {"weights": state.model["weights"]}  # as release 0.1.0 stored it
    assert np.mean(classifier.predict(without, x).argmax(axis=1) == rows.y) < 0.6


def test_a_plug_in_with_batch_norm_is_refused_privacy_before_any_is_spent():
    classifier = Normed(settings_of(BASE, privacy={"epsilon": 1.0}), TABLE)
    with pytest.raises(RefusalError, match="GroupNorm"):
        classifier.start(np.random.default_rng(0))


@pytest.fixture
def gpu(monkeypatch):
    """A stand-in, which is the CPU but for what `gpu` does to each batch that is moved there."""
    faults, move = {}, torch.Tensor.to

    def to(tensor, device=None, *more, **keys):
        if device != "cuda":
            return move(tensor, device, *more, **keys)
        return faults["batch"](tensor) if tensor.is_floating_point() else tensor

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.Tensor, "to", to)
    monkeypatch.setattr(nn.Module, "to", lambda network, device: network)
    monkeypatch.setattr(gpu_check, "_faults", {})

    def plug_in(fault):
        faults["batch"] = fault
        gpu_check._faults.clear()

    return plug_in


def no_kernel(batch):
    raise RuntimeError("no kernel image")


SMALL_RESNET = {"name": "resnet18", "weights": "random", "frozen": False, "size": 32}
PIXELS = Schema(("a", "b"), "dense", 784, None, (0.0,) * 784, (255.0,) * 784, shape=(1, 28, 28))
PRIVATE = {"privacy": {"epsilon": 1.0}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("study", "schema"),
    [
        (BASE | {"model": TORCH} | PRIVATE, TABLE),
        (BASE | {"model": TORCH} | {"data": {"name": "enron"}}, Schema(("a", "b"), "sparse", 64)),
        (LSTM | PRIVATE, Schema(("a", "b"), "sequences", 20)),
        ({"data": {"name": "mnist"}, "model": SMALL_RESNET}, PIXELS),
    ],
)
def test_each_network_trusts_a_gpu_that_only_rounds_and_no_other(gpu, study, schema):
    gpu(lambda batch: batch * (1 + 1e-6))
    assert plan_of(study, schema).classifier.device == "cuda"
    gpu(lambda batch: -batch)
    assert plan_of(study, schema).classifier.device == "cpu"


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (lambda batch: -batch, "logits differ from the CPU's by"),
        (lambda batch: batch * torch.nan, "logits differ"),
        (no_kernel, "no kernel image"),
    ],
)
def test_a_faulty_gpu_is_refused_if_asked_for_and_otherwise_left(gpu, caplog, fault, said):
    gpu(fault)
    study = BASE | {"model": TORCH}
    assert plan_of(study, TABLE).classifier.device == "cpu"
    assert said in caplog.text
    with pytest.raises(InputError, match=said):
        _ = plan_of(study, TABLE, device="cuda").classifier.device
