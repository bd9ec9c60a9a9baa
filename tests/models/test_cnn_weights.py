"""Where a backbone's weights come from, and the features that it gives."""

import subprocess
import sys
import urllib.error

import huggingface_hub
import joblib
import numpy as np
import pytest
import torch
import torchvision
from data_fixtures import tiny_digits, write_tiny_mnist
from runs import settings_of
from safetensors.torch import save_file
from torchvision.transforms.v2 import functional

from fl_cnn_mnist import backbone
from fl_cnn_mnist.weights import obtain
from flsuite import InputError
from flsuite.data.loading import load_dataset
from flsuite.store.identity import run_name

MOBILENET = {"data": {"name": "mnist"}, "model": {"name": "mobilenet-v3-small", "frozen": True}}
RESNET = {"data": {"name": "mnist"}, "model": {"name": "resnet18"}}


def weights_of(base, seed=0, **model):
    return obtain(settings_of(base, model=model).model, seed)


def used_network(name):
    """A torchvision network whose BatchNorms have seen some images."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = torchvision.models.get_model(name)
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1
                torch.nn.init.uniform_(layer.bias, -0.5, 0.5)
        with torch.no_grad():
            network(torch.randn(16, 3, 32, 32))
    return network.eval()


@pytest.fixture(scope="module")
def state():
    return used_network("mobilenet_v3_small").state_dict()


def assert_holds(arrays, state):
    assert set(state) - set(arrays) == {"classifier.3.weight", "classifier.3.bias"}
    assert all(np.array_equal(array, state[key]) for key, array in arrays.items())


@pytest.mark.slow
@pytest.mark.parametrize(("base", "last"), [(RESNET, "fc"), (MOBILENET, "classifier.3")])
def test_features_are_what_enters_torchvisions_last_layer(tmp_path, base, last):
    name = base["model"]["name"]
    network = used_network(name.replace("-", "_"))
    save_file(network.state_dict(), tmp_path / "w.safetensors")
    _, arrays = weights_of(base, weights_file=str(tmp_path / "w.safetensors"))
    images = tiny_digits(5, 0)[0]
    colour = torch.tensor(images)[:, None].repeat(1, 3, 1, 1) / 255
    preset = torchvision.models.ResNet18_Weights.DEFAULT.transforms()
    inputs = functional.normalize(functional.resize(colour, [40, 40]), preset.mean, preset.std)
    network.set_submodule(last, torch.nn.Identity())
    expected = network(inputs).detach().numpy()
    ours = backbone.features(name, arrays, 40, images.reshape(5, -1))
    assert expected.std(axis=0).mean() > 0.01
    np.testing.assert_allclose(ours, expected, atol=1e-3 * np.abs(expected).max())


def test_features_do_not_depend_on_the_cores(monkeypatch):
    arrays, pixels = weights_of(MOBILENET)[1], tiny_digits(20, 0)[0].reshape(20, -1)
    monkeypatch.setattr(backbone, "_BATCH_PIXELS", 6 * 16**2)
    results = []
    for cores in (1, 3):
        monkeypatch.setattr(joblib, "cpu_count", lambda cores=cores: cores)
        results.append(backbone.features("mobilenet-v3-small", arrays, 16, pixels))
    np.testing.assert_array_equal(*results)


@pytest.mark.slow
def test_all_seeds_share_the_features_and_a_cache_hit_loads_no_torch(tmp_path, monkeypatch):
    write_tiny_mnist(tmp_path)
    monkeypatch.setenv("FLSUITE_DATA", str(tmp_path))
    settings = settings_of(MOBILENET, model={"size": 8})
    dataset = load_dataset(settings)
    sha256 = weights_of(MOBILENET)[0]["sha256"]
    assert f"random, from seed 0 (SHA-256 of the values {sha256[:16]})" in dataset.notes[-1]
    script = f"""
import sys
from flsuite.classifier import family
from flsuite.resolve import flatten, parse
from flsuite.data.loading import load_dataset
settings = parse(flatten({settings.model_dump() | {"seed": 7}}))
dataset = load_dataset(settings)
family(settings.model.name).build(settings, dataset.schema), dataset.encoder.state()
print("torch" in sys.modules, dataset.every_row().sum())
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.split() == ["False", str(dataset.every_row().sum())]


def test_random_weights_follow_only_the_seed():
    before = torch.random.get_rng_state()
    first, again, other = (weights_of(MOBILENET, seed)[0]["sha256"] for seed in (1, 1, 2))
    assert first == again != other
    assert torch.equal(before, torch.random.get_rng_state())


def test_a_file_is_recorded_and_its_content_names_the_run(tmp_path, state):
    path = tmp_path / "mine.pth"
    torch.save(state, path)
    meta, arrays = weights_of(MOBILENET, weights_file=str(path))
    assert meta["origin"] == "the file mine.pth"
    assert_holds(arrays, state)
    settings = settings_of(MOBILENET, model={"weights_file": str(path)})
    name = run_name(settings, "")
    torch.save(state | {"features.0.1.bias": torch.ones(16)}, path)
    assert run_name(settings, "") != name
    assert weights_of(MOBILENET, weights_file=str(path))[0]["sha256"] != meta["sha256"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"features.0.0.weight": torch.zeros(1)}, "lack features.0.0.weight of shape"),
        ({"features.0.1.bias": torch.full([16], torch.nan)}, "features.0.1.bias holds NaN"),
        ({"more.weight": torch.zeros(1)}, "hold more.weight"),
        ({"epoch": 3}, "not a state dict"),
        ({"module": torch.nn.ReLU()}, "more than plain tensors"),
    ],
)
def test_weights_that_do_not_fit_are_refused(tmp_path, state, change, cause):
    torch.save(state | change, tmp_path / "w.pth")
    with pytest.raises(InputError, match=f"{cause}.*IMAGENET1K_V1.*random.*weights_file"):
        weights_of(MOBILENET, weights_file=str(tmp_path / "w.pth"))


@pytest.mark.parametrize("name", ["w.pth", "w.safetensors"])
@pytest.mark.parametrize("content", [None, b"", b"hello, these are no weights"])
def test_a_missing_or_damaged_file_is_refused(tmp_path, monkeypatch, name, content):
    write_tiny_mnist(tmp_path)
    monkeypatch.setenv("FLSUITE_DATA", str(tmp_path))
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*weights_file"):
        load_dataset(settings_of(MOBILENET, model={"weights_file": str(tmp_path / name)}))


def test_the_hub_is_asked_only_for_what_its_cache_lacks(tmp_path, monkeypatch, state):
    def unreachable(*_, **__):
        assert huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    with pytest.raises(InputError, match=r"timm/resnet18.a1_in1k.*no route.*IMAGENET1K_V1.*random"):
        weights_of(RESNET)

    repository, revision = tmp_path / "models--someone--net", "ab" * 20
    for folder in ("refs", f"snapshots/{revision}"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs/main").write_text(revision)
    save_file(state, repository / f"snapshots/{revision}/model.safetensors")
    meta, arrays = weights_of(MOBILENET, weights="someone/net")
    assert meta["origin"] == "someone/net on the Hugging Face hub, revision abababababab"
    assert_holds(arrays, state)


def test_torchvisions_weights_by_name(monkeypatch, state):
    def download(url, **options):
        assert url == torchvision.models.MobileNet_V3_Small_Weights.IMAGENET1K_V1.url
        assert options["weights_only"]
        return state

    def unreachable(url, **options):
        raise urllib.error.URLError("no route")

    monkeypatch.setattr("torchvision.models._api.load_state_dict_from_url", download)
    meta, arrays = weights_of(MOBILENET, weights="DEFAULT")
    assert meta["origin"] == "torchvision's IMAGENET1K_V1"
    assert_holds(arrays, state)
    with pytest.raises(InputError, match="torchvision has only IMAGENET1K_V1"):
        weights_of(MOBILENET, weights="IMAGENET1K_V9")
    monkeypatch.setattr("torchvision.models._api.load_state_dict_from_url", unreachable)
    with pytest.raises(InputError, match=r"no route.*Hugging Face.*random.*weights_file"):
        weights_of(MOBILENET, weights="IMAGENET1K_V1")
