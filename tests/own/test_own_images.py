"""Pictures in folders and arrays, from reading them to a saved model's answers."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import flsuite
from flclassificationdata import own
from flclassificationdata.errors import InputError
from flclassificationdata.readers.images.form import ImageForm, channels_first
from flclassificationdata.rows import pool
from flclassificationdata.settings import DataSettings
from flsuite.cli.parser import main


def stripes(count=48, shape=(8, 12, 3)):
    """Noise, with a light top for the label "up" and a light bottom for "down"."""
    x = np.random.default_rng(0).integers(0, 100, (count, *shape), np.uint8)
    x[::2, :3] += 150
    x[1::2, -3:] += 150
    return x, np.resize(["up", "down"], count), np.resize(["north", "south", "west"], count)


def save(root, names, x):
    for name, pixels in zip(names, x, strict=True):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / name)
    return root


def folder(root, pattern="{site}/{label}", **options):
    x, y, sites = stripes(**options)
    places = [pattern.format(site=s, label=label) for s, label in zip(sites, y, strict=True)]
    return save(root, [f"{place}/{n}.png" for n, place in enumerate(places)], x)


def read(path, **keys):
    return own.read(path, DataSettings(**keys))


def held(data):
    """Each site's rows on each side, in any order."""
    return [
        sorted(zip(map(bytes, rows.x), rows.y.tolist(), strict=True))
        for site in data.sites
        for rows in (data.train(site), data.test(site))
    ]


def test_a_folder_and_every_form_of_its_arrays_give_the_same_rows_and_split(tmp_path, load):
    x, y, site = stripes()
    pictures = load(folder(tmp_path / "pictures"), holdout="hashed")
    assert (pictures.schema.shape, pictures.sites) == ((3, 8, 12), ["north", "south", "west"])
    assert {row for part in held(pictures) for row, _ in part} == {
        image.transpose(2, 0, 1).tobytes() for image in x
    }
    forms = [x, x.transpose(0, 3, 1, 2), x / 255, x.astype(np.float32), x.astype(np.int64)]
    for number, form in enumerate(forms):
        np.savez_compressed(tmp_path / f"{number}.npz", X=form, y=y[:, None].astype("S"), site=site)
        assert held(load(tmp_path / f"{number}.npz", holdout="hashed")) == held(pictures)
    (tmp_path / "each").mkdir()
    for name in set(site):
        np.savez(tmp_path / f"each/scans-{name}.npz", x=x[site == name], y=y[site == name])
    assert held(load(tmp_path / "each", holdout="hashed")) == held(pictures)


def test_a_picture_is_the_same_however_it_was_saved(tmp_path):
    ramp = np.add.outer(np.arange(16) * 10, np.arange(24) * 4).astype(np.uint8)
    image, home = Image.fromarray(ramp), save(tmp_path, ["b/other.png"], [ramp.T.copy()]) / "a"
    home.mkdir()
    turned = Image.Exif()
    turned[0x0112] = 6
    image.rotate(90, expand=True).save(home / "turned.JPG", exif=turned, quality=95)
    image.resize((240, 160)).convert("CMYK").save(home / "print.jpeg", quality=95)
    image.convert("RGBA").save(home / "opaque.png")
    image.convert("P").save(home / "palette.gif")
    image.save(home / "no ending", "BMP")
    Image.fromarray(ramp.astype(np.uint16) * 257).save(home / "deep.tif")
    Image.merge("LA", [Image.new("L", image.size), Image.fromarray(255 - ramp)]).save(
        home / "i.png"
    )
    for stray in ("Thumbs.db", ".DS_Store", "notes.txt", "phone.HEIC"):
        (home / stray).write_bytes(b"\0stray")
    content = read(tmp_path, image_size=8, colour=False)
    rows = content.arrays["values"][content.arrays["labels"] == 0].astype(int)
    expected = np.asarray(image.resize((8, 8), Image.Resampling.BILINEAR)).ravel()
    assert len(rows) == 7
    assert np.abs(rows - expected).max() <= 3
    assert content.meta["dropped"] == {"hidden": 1, "no picture": 3}
    assert "phone.HEIC" in " ".join(content.meta["warnings"])
    assert read(tmp_path).meta["shape"] == [1, 20, 20]


@pytest.mark.parametrize(
    ("pattern", "keys", "sites"),
    [
        ("{label}", {}, []),
        ("unzipped/all/{label}", {}, []),
        ("{label}/{label} at {site}", {}, []),
        ("{label}/{site}", {"folders": "labels"}, []),
        ("site {label}/{label}", {}, ["site down", "site up"]),
        ("{site}/{label}/2024", {}, ["north", "south", "west"]),
    ],
)
def test_the_folders_name_labels_and_sites(tmp_path, pattern, keys, sites):
    (folder(tmp_path, pattern, count=12) / "labels.csv").write_text("file,label\n")
    meta = read(tmp_path, **keys).meta
    assert (meta["classes"], meta["sites"]) == (["down", "up"], sites)


def test_a_test_folder_holds_the_test_rows_and_is_no_site(tmp_path, load):
    x, y, _ = stripes(20)
    x[-1] = x[1]
    names = [f"{'train' if n < 14 else 'Test'}/{y[n]}/{n}.png" for n in range(20)]
    data = load(save(tmp_path, names, x), clients=2)
    tested = pool([data.test(site) for site in data.sites]).x
    assert sorted(map(bytes, tested)) == sorted(i.transpose(2, 0, 1).tobytes() for i in x[14:19])
    assert data.training_rows == 14
    assert load(tmp_path, clients=2, validation=True).training_rows == 10
    assert "are not scored: 'Test/down/19.png'" in " ".join(data.notes)
    assert not data.warnings


@pytest.mark.parametrize("holdout", ["hashed", "stratified"])
def test_copies_stay_on_one_side(tmp_path, load, holdout):
    x, y, _ = stripes(20)
    np.savez(tmp_path / "a.npz", x=np.tile(x, (3, 1, 1, 1)), y=np.tile(y, 3))
    sides = held(load(tmp_path / "a.npz", clients=1, holdout=holdout))
    assert sides[1]
    assert set(sides[0]).isdisjoint(sides[1])


def test_the_checks_name_two_labels_blanks_and_a_class_in_grey(tmp_path):
    x, y, _ = stripes()
    x[::2] = x[::2, :, :, :1]
    x[1], x[2] = x[0], 7
    np.savez(tmp_path / "a.npz", x=x, y=y)
    with pytest.raises(InputError, match=r"'up' are grey.*as_is = \[.colour.\]"):
        read(tmp_path / "a.npz")
    twice, blank = read(tmp_path / "a.npz", as_is=["colour"]).meta["warnings"]
    assert "'a.npz:0' is 'a.npz:1'" in twice
    assert "'a.npz:2'" in blank


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_bad_input_is_refused_with_its_cause_and_nothing_is_unpickled(tmp_path):
    x, y, _ = stripes(4)
    trap = Trap(tmp_path / "sprung")
    cases = {
        "Python objects": {"x": x, "y": np.array([trap] * 4)},
        "no array named x: it has x_train, y": {"x_train": x, "y": y},
        "no array named y": {"x": x},
        "each of the 4 rows": {"x": x, "y": y[:3]},
        r"x\[0\] holds NaN": {"x": x * np.nan, "y": y},
        "real numbers": {"x": x.astype(str), "y": y},
    }
    for message, arrays in cases.items():
        np.savez(tmp_path / "a.npz", **arrays)
        with pytest.raises(InputError, match=message):
            read(tmp_path / "a.npz")
    for content in (pickle.dumps(trap), (tmp_path / "a.npz").read_bytes()[:-40], b""):
        (tmp_path / "a.npz").write_bytes(content)
        with pytest.raises(InputError, match="damaged, or not a NumPy file"):
            read(tmp_path / "a.npz")
    assert not trap.path.exists()
    with pytest.raises(InputError, match="Sort them as LABEL"):
        read(folder(tmp_path / "flat", ".", count=4))
    cut = folder(tmp_path / "cut", count=4) / "north/up/0.png"
    cut.write_bytes(cut.read_bytes()[:100])
    with pytest.raises(InputError, match=r"0\.png: a damaged image"):
        read(tmp_path / "cut")


@given(st.sampled_from([1, 3, 4]), st.integers(5, 20), st.integers(5, 20), st.booleans())
def test_channels_are_found_on_either_side_and_no_value_changes(channels, height, width, last):
    x = np.random.default_rng(height).normal(size=(2, channels, height, width)).astype(np.float32)
    given = x.transpose(0, 2, 3, 1) if last else x
    assert np.array_equal(ImageForm.of(channels_first(given)).conformed("x", given)[0], x)


NETWORK = {"name": "mobilenet-v3-small", "size": 16}


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {"model": {"name": "logistic"}, "rounds": 3},
        {"model": NETWORK | {"frozen": True}, "strategy": "exact"},
        {"model": NETWORK, "rounds": 1},
    ],
    ids=["logistic", "head", "whole"],
)
def test_a_saved_model_answers_alike_for_pictures_and_arrays(tmp_path, keys):
    x, y, _ = stripes()
    out = tmp_path / "out"
    (row,) = flsuite.run(keys | {"data.path": folder(tmp_path / "data")}, out)
    model = out / row["model_path"]
    new = save(tmp_path / "new", [f"{n}.png" for n in range(6)], x[:6])
    np.save(tmp_path / "new.npy", x[:6].transpose(0, 3, 1, 2) / 255)
    answers = flsuite.predict(model, new, x[:6], tmp_path / "new.npy", as_frame=True)
    confidences = answers["confidence"].to_numpy().reshape(3, 6)
    assert np.ptp(confidences, axis=0).max() < 1e-6
    if keys["model"] != NETWORK:
        assert list(answers["label"]) == [*y[:6]] * 3
    if keys["model"]["name"] == "logistic":
        large_and_grey = x[:6].mean(axis=3).repeat(2, 1).repeat(2, 2)
        assert [r["label"] for r in flsuite.predict(model, large_and_grey)] == [*y[:6]]
        assert len(flsuite.predict(model, x[0])) == 1
        with pytest.raises(InputError, match="pixels from 0 to 255"):
            flsuite.predict(model, x * 100.0)


@pytest.mark.slow
@pytest.mark.parametrize("shift", [0, -100])
def test_an_own_network_gets_images_channels_first(tmp_path, shift):
    """Pixels come from 0 to 1, and other numbers as they are."""
    x, y, _ = stripes()
    x = x.astype(int) + shift
    shown = x.transpose(0, 3, 1, 2) / (1 if shift else 255)
    given = tmp_path / "net.py"
    given.write_text(
        "import torch\n"
        "class Net(torch.nn.Module):\n"
        "    def __init__(self, shape, classes):\n"
        "        super().__init__()\n"
        "        assert shape == (3, 8, 12)\n"
        "        self.idle = torch.nn.Parameter(torch.zeros(1))\n"
        "    def forward(self, x):\n"
        "        return x[:, 1:, 4, 9] / 50 + 0 * self.idle\n"
    )
    model = {"name": "torch", "module": f"{given}:Net"}
    (row,) = flsuite.run({"data": {"x": x, "y": y}, "model": model, "rounds": 1}, tmp_path)
    saved = tmp_path / row["model_path"]
    answers = flsuite.predict(saved, x, probabilities=True, module=model["module"], as_frame=True)
    logits = np.log(answers["p_up"] / answers["p_down"])
    assert np.allclose(logits, (shown[:, 2, 4, 9] - shown[:, 1, 4, 9]) / 50, atol=1e-5)


@pytest.mark.slow
def test_a_table_as_arrays_gives_the_model_of_its_csv(tmp_path):
    x = np.random.default_rng(0).normal(size=(90, 3)).round(2)
    y, site = (x[:, 0] > 0).astype(int), np.arange(90) % 2
    frame = pd.DataFrame(x).add_prefix("x").assign(y=y, site=site)
    frame.to_csv(tmp_path / "a.csv", index=False)
    keys = {"model.name": "logistic", "rounds": 3}
    arrays = {"data": {"x": x.astype(np.float32), "y": np.eye(2)[y], "site": site}}
    table = {"data": {"path": tmp_path / "a.csv", "label": "y", "site": "site"}}
    models = [tmp_path / flsuite.run(keys | d, tmp_path)[0]["model_path"] for d in (arrays, table)]
    assert flsuite.predict(models[0], x) == flsuite.predict(models[1], frame)
    with pytest.raises(flsuite.InputError, match="4 columns"):
        flsuite.predict(models[0], np.c_[y, x])


@pytest.mark.slow
def test_compare_takes_arrays_and_the_commands_show_what_was_read(tmp_path, capsys):
    x, y, site = stripes(shape=(8, 8))
    quick = {"seeds": [0], "rounds": 2}
    rows = flsuite.compare(x, tmp_path, label=y, site=site, model="logistic", overrides=quick)
    assert {row["accuracy"] for row in rows if row["arm"] == "federated"} == {1}
    assert "Found 48 images" in capsys.readouterr().err
    assert main(["data", "show", str(next(tmp_path.glob("arrays-*.npz")))]) == 0
    first = json.loads(capsys.readouterr().out.splitlines()[0])
    assert (first["label"], first["site"], first["shape"]) == ("up", "north", [1, 8, 8])
    assert main(["data", "check", str(tmp_path / "study.toml")]) == 0
    assert "shape (1, 8, 8)" in capsys.readouterr().out
    with pytest.raises(InputError, match="a classifier needs two"):
        flsuite.compare((x, np.zeros(48)), tmp_path / "bad")
    assert not (tmp_path / "bad").exists()
