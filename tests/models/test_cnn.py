"""The heads on a frozen backbone, and training the whole network."""

import numpy as np
import pytest
import torch
import torchvision
from data_fixtures import write_tiny_mnist
from flwr.app import ArrayRecord, MetricRecord, RecordDict
from flwr.serverapp.strategy.strategy_utils import aggregate_arrayrecords
from PIL import Image
from runs import assert_same_model, parameters, plan_of, run, settings_of
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

import flsuite
from fl_cnn_mnist.layers import SeededDropout
from fl_cnn_mnist.whole import WholeNetwork
from flclassificationdata.readers.by_path import read_inputs
from flclassificationdata.rows import Rows, Schema, pool
from flsuite.classifier import Question
from flsuite.data.loading import load_dataset
from flsuite.store import saved_model

DATA = {"name": "mnist", "partition": "dirichlet", "clients": 3}
HEAD = {"data": DATA, "model": {"name": "mobilenet-v3-small", "frozen": True, "size": 16}}
WHOLE = {"data": DATA | {"fraction": 0.2}, "model": {"name": "mobilenet-v3-small", "size": 16}}
WHOLE = WHOLE | {"model.batch_size": 16, "rounds": 2, "strategy": "fedavgm"}
PIXELS = Schema(tuple("0123456789"), "dense", 784)


@pytest.fixture(scope="module", autouse=True)
def _tiny_mnist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny-mnist")
    write_tiny_mnist(folder, train=500, test=60)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLSUITE_DATA", str(folder))
        yield


def test_the_name_alone_means_the_frozen_imagenet_resnet():
    settings = settings_of({"data.name": "mnist", "model.name": "resnet18"})
    assert (settings.model.weights, settings.model.frozen) == ("timm/resnet18.a1_in1k", True)
    assert (settings.rounds, settings.strategy) == (50, "fedavg")


@pytest.mark.parametrize(
    ("base", "changes", "cause"),
    [
        (WHOLE, {"privacy.epsilon": 1.0}, "BatchNorm mixes rows"),
        (WHOLE, {"privacy": {"epsilon": 1.0, "mechanism": "update"}}, "with no noise"),
        (WHOLE, {"strategy": "exact"}, "model.frozen = true"),
        (WHOLE, {"model.batch_size": 1}, "at least 2"),
        (HEAD, {"strategy": "exact", "privacy": {"epsilon": 1.0, "mechanism": "update"}}, "record"),
        (HEAD, {"strategy": "exact", "privacy": {"epsilon": 1.0, "clip": 2.0}}, "has no steps"),
        (HEAD, {"model": {"weights": "random", "weights_file": "w.pth"}}, "Keep one"),
        (HEAD, {"model.weights": "mine/w.pth"}, "model.weights_file"),
        (HEAD, {"model.weights": "imagenet"}, "IMAGENET1K_V1"),
    ],
)
def test_refusals_come_before_the_run(base, changes, cause):
    with pytest.raises(flsuite.InputError, match=cause):
        settings_of(base, **changes)


@pytest.mark.slow
@pytest.mark.parametrize("changes", [{}, {"mode": "central"}, {"secagg": True}])
def test_the_exact_head_is_ridge_regression_on_the_pooled_rows(tmp_path, changes):
    record, folder = run(tmp_path, HEAD, strategy="exact", rounds=50, **changes)
    assert len(record.rounds) == 1
    dataset = load_dataset(settings_of(HEAD))
    rows = pool([dataset.train(site) for site in dataset.sites])
    x = normalize(rows.x.astype(float))
    ridge = Ridge(record.settings["model"]["ridge"]).fit(x, np.eye(10)[rows.y])
    model, tolerance = parameters(folder), 1e-3 if "secagg" in changes else 1e-8
    np.testing.assert_allclose(model["slopes"], ridge.coef_.T, atol=tolerance)
    np.testing.assert_allclose(model["intercepts"], ridge.intercept_, atol=tolerance)
    assert len(record.rounds) == 1
    assert record.scores.accuracy > 0.8


def test_one_row_moves_the_exact_heads_sums_by_no_more_than_it_declares():
    head = plan_of(HEAD, Schema(("a", "b"), "dense", 4), strategy="exact").classifier
    rng, question = np.random.default_rng(0), Question(1, {})
    for x in ([3e38, 0, 0, 0], [0, 0, 0, 0], [1e-44, 0, 0, 0], *rng.normal(0, 50, (50, 4))):
        moved = head.answer(question, Rows(np.array([x], np.float32), np.array([1])), rng).arrays
        for name, part in head.layout(question).items():
            assert np.linalg.norm(moved[name]) <= part.sensitivity
            assert np.abs(moved[name]).max() <= part.per_row


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["fedavg", "exact"])
def test_heads_take_record_privacy(tmp_path, strategy):
    rounds = 1 if strategy == "exact" else 3
    record, _ = run(tmp_path, HEAD, strategy=strategy, rounds=rounds, privacy={"epsilon": 1e6})
    assert record.privacy.epsilon == 1e6
    assert record.scores.accuracy > 0.3


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["fedavgm", "exact"])
def test_a_saved_head_holds_its_backbone(tmp_path, monkeypatch, strategy):
    _, folder = run(tmp_path, HEAD, strategy=strategy, rounds=1)
    settings = settings_of(HEAD, strategy=strategy)
    pixels = load_dataset(settings_of(WHOLE)).every_row()
    features = load_dataset(settings).every_row()
    trained = plan_of(HEAD, load_dataset(settings).schema, strategy=strategy).classifier
    Image.fromarray(pixels[0].reshape(28, 28)).save(tmp_path / "0.png")
    (picture,) = next(read_inputs(tmp_path / "0.png", "image", print))
    np.testing.assert_array_equal(picture.pixels.ravel(), pixels[0])
    expected = trained.predict(parameters(folder), features[:1])[0]

    monkeypatch.setenv("FLSUITE_DATA", str(tmp_path / "none"))
    monkeypatch.setenv("FLSUITE_CACHE", str(tmp_path / "none"))
    (prediction,) = flsuite.predict(folder, tmp_path / "0.png")
    assert prediction["label"] == str(expected.argmax())
    assert prediction["confidence"] == pytest.approx(np.exp(expected.max()), abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mobilenet-v3-small", "resnet18"])
def test_the_whole_network_computes_as_torchvisions(name):
    model = {"name": name, "weights": "random", "frozen": False}
    whole, rng = plan_of(WHOLE, PIXELS, model=model).classifier, np.random.default_rng(0)
    ours = whole.load(whole.start(rng).model).double()
    with torch.device("meta"):
        plain = torchvision.models.get_model(name.replace("-", "_"), num_classes=10)
    plain.load_state_dict({k: t.clone() for k, t in ours.state_dict().items()}, assign=True)
    x = torch.tensor(rng.normal(size=(2, 3, 32, 24)))
    results = []
    for network in (ours, plain):
        logits = network.eval()(x)
        results.append([logits, *torch.autograd.grad(logits.square().sum(), network.parameters())])
    for one, other in zip(*results, strict=True):
        assert torch.allclose(one, other)


def test_seeded_dropout_drops_its_share_and_keeps_the_mean():
    kept = SeededDropout(0.2, np.random.default_rng(0))(torch.ones(100, 1000))
    assert (kept == 0).float().mean() == pytest.approx(0.2, abs=0.01)
    assert kept.mean() == pytest.approx(1, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("changes", [{"strategy": "fedavg"}, {"secagg": True}])
def test_batchnorm_is_aggregated_as_flowers_fedavg_does(tmp_path, monkeypatch, changes):
    replies, fit = [], WholeNetwork.fit

    def tapped(self, network, rows, rate, rng):
        loss = fit(self, network, rows, rate, rng)
        arrays = ArrayRecord({key: t.double() for key, t in network.state_dict().items()})
        replies.append(RecordDict({"a": arrays, "m": MetricRecord({"rows": len(rows)})}))
        return loss

    monkeypatch.setattr(WholeNetwork, "fit", tapped)
    saved = saved_model.load(run(tmp_path, WHOLE, max_rows=1000, **changes)[1])
    network = saved.classifier.load(saved.parameters)
    theirs = aggregate_arrayrecords(replies[-3:], "rows").to_torch_state_dict()
    assert len({reply["a"]["features.0.1.num_batches_tracked"].data for reply in replies}) > 2
    assert saved.parameters["batches"].dtype == np.int64
    for key, ours in network.state_dict().items():
        if key.endswith("num_batches_tracked"):
            assert ours == theirs[key].round() > 1
        elif "running" in key or "secagg" not in changes:  # with it, weights have momentum
            np.testing.assert_allclose(ours, theirs[key], rtol=1e-5, atol=1e-6, err_msg=key)


@pytest.mark.slow
def test_a_seed_gives_the_same_whole_network_on_any_cores(tmp_path):
    before = torch.random.get_rng_state()
    one, other = (run(tmp_path, WHOLE, cores, rounds=1)[1] for cores in (1, 3))
    assert_same_model(one, other, atol=0)
    assert torch.equal(before, torch.random.get_rng_state())


@pytest.mark.slow
def test_the_whole_network_learns_and_its_saved_model_predicts(tmp_path):
    model = {"epochs": 3, "size": 16, "batch_size": 32}
    record, folder = run(
        tmp_path, WHOLE, mode="central", rounds=1, model=model, **{"data.fraction": 1.0}
    )
    assert record.scores.accuracy > 0.6
    dataset = load_dataset(settings_of(WHOLE))
    rows = pool([dataset.test(site) for site in dataset.sites])
    paths = [tmp_path / f"{number}.png" for number in range(10)]
    for path, pixels in zip(paths, rows.x[:10], strict=True):
        Image.fromarray(pixels.reshape(28, 28)).save(path)
    labels = [int(row["label"]) for row in flsuite.predict(folder, *paths)]
    assert np.mean(labels == rows.y[:10]) > 0.5
