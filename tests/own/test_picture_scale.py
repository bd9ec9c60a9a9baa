"""Pictures of more than 8 bits share one scale, which the saved model keeps."""

import numpy as np
import pytest
from own.test_own_images import read, save
from runs import run

import flsuite
from flclassificationdata.errors import InputError


def scans(count=40, seed=0, dim=300, bright=1200):
    """Only their brightness tells the classes apart."""
    means = np.resize([dim, bright], count)[:, None, None]
    x = np.random.default_rng(seed).normal(means, dim / 10, (count, 8, 8)).astype(np.uint16)
    return x, [f"{'lesion' if n % 2 else 'normal'}/{n}.png" for n in range(count)]


def trained(root, x, names, **keys):
    study = {"data.path": str(save(root / "data", names, x)), "model.name": "logistic", "rounds": 3}
    return run(root, study | keys)[1] / "model.npz"


def labels(model, root, x, suffix="png"):
    new = save(root, [f"{n}.{suffix}" for n in range(len(x))], x)
    return [row["label"] for row in flsuite.predict(model, new)]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("scans"), *scans())


def test_the_pictures_keep_their_numbers_and_a_hot_pixel_sets_no_scale(tmp_path):
    x, names = scans()
    x[0, 0, 0] = 65_535
    content = read(save(tmp_path, names, x))
    assert sorted(content.arrays["values"].tolist()) == sorted(x.reshape(40, -1).tolist())
    assert content.meta["span"] == [0, 4095]


def test_one_bright_pixel_turns_no_label(model, tmp_path):
    x = np.tile(scans(2, seed=1)[0], (2, 1, 1))
    x[2:, 3, 3] = 4000
    assert labels(model, tmp_path, x) == ["normal", "lesion"] * 2
    assert [row["label"] for row in flsuite.predict(model, x)] == ["normal", "lesion"] * 2


@pytest.mark.parametrize(
    ("changed", "suffix", "message"),
    [
        (lambda x: (x // 16).astype(np.uint8), "png", "is an 8-bit picture"),
        (lambda x: x * 16, "png", "has values up to"),
        (lambda x: (x / 4095).astype(np.float32), "tif", "is a floating-point picture"),
    ],
)
def test_new_pictures_on_another_scale_stop_predict(model, tmp_path, changed, suffix, message):
    with pytest.raises(InputError, match=f"{message}.* 16-bit pictures from 0 to 4095"):
        labels(model, tmp_path, changed(scans(2)[0]), suffix)


def test_a_model_of_8_bits_takes_16_only_where_white_is_plain(tmp_path):
    x, names = scans(dim=80, bright=180)
    model = trained(tmp_path, x.astype(np.uint8), names)
    assert labels(model, tmp_path / "full", x[:2] * 257) == ["normal", "lesion"]
    with pytest.raises(InputError, match="Nothing says which of its values is white"):
        labels(model, tmp_path / "twelve", x[:2] * 16)


def test_sites_whose_devices_differ_in_scale_stop_the_study(tmp_path):
    x, names = scans()
    x[20:] *= 16
    save(tmp_path, [f"site-{n // 20}/{name}" for n, name in enumerate(names)], x)
    with pytest.raises(InputError, match=r"'site-0' reach about.*as_is = \[.scale.\]"):
        read(tmp_path)
    assert read(tmp_path, as_is=["scale"]).meta["sites"] == ["site-0", "site-1"]


def test_an_update_keeps_the_scale_of_its_starting_model(model, tmp_path):
    updated = trained(tmp_path, *scans(seed=2, bright=900), start_from=str(model))
    with pytest.raises(InputError, match="from 0 to 4095"):
        labels(updated, tmp_path / "new", scans(2)[0] * 16)
    with pytest.raises(InputError, match=r"span, which was \[0.0, 4095.0\]"):
        trained(tmp_path / "b", *scans(dim=5000, bright=20_000), start_from=str(model))


@pytest.mark.slow
def test_a_frozen_network_sees_the_brightness_too(tmp_path):
    network = {"model.name": "mobilenet-v3-small", "model.size": 8, "model.frozen": True}
    keys = network | {"model.weights": "random", "strategy": "exact", "rounds": 1}
    model = trained(tmp_path, *scans(), **keys)
    assert labels(model, tmp_path / "new", scans(4, seed=1)[0]) == ["normal", "lesion"] * 2
