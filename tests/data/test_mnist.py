import gzip
from collections import Counter

import numpy as np
import pytest
from data_fixtures import idx_bytes, tiny_digits, write_tiny_mnist
from hypothesis import given
from hypothesis import strategies as st

from flclassificationdata.errors import InputError
from flclassificationdata.features.encoders import Pixels
from flclassificationdata.prepared.simulated import prepare
from flclassificationdata.resolve import resolve_data, sites_per_row
from flclassificationdata.rows import Schema, pool
from flclassificationdata.settings import DataSettings
from flclassificationdata.splits.holdout import split_rows

# The published counts of each digit.
TRAIN = [5923, 6742, 5958, 6131, 5842, 5421, 5918, 6265, 5851, 5949]
TEST = [980, 1135, 1032, 1010, 982, 892, 958, 1028, 974, 1009]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    write_tiny_mnist(tmp_path)
    monkeypatch.setenv("FLSUITE_DATA", str(tmp_path))
    return tmp_path / "mnist"


def load(seed=0, name="mnist", **settings):
    return prepare(DataSettings(name=name, **settings), seed, sequences=False)


def labelled(x, y):
    return sorted(zip((row.tobytes() for row in x), y.tolist(), strict=True))


def held(data, part):
    rows = pool([getattr(data, part)(site) for site in data.sites])
    return labelled(rows.x, rows.y)


def split(train, test, seed=0, **settings):
    labels = np.repeat(np.tile(np.arange(10), 2), train + test)
    resolved = resolve_data(DataSettings(name="mnist", **settings), features="hashed")
    official = np.arange(len(labels)) >= sum(train)
    return labels, split_rows(labels, 0 * labels, resolved, seed, official_test=official)


@pytest.mark.parametrize("partition", [None, "iid", "dirichlet", "quantity"])
def test_every_seed_and_partition_keeps_the_official_split(folder, partition):
    for seed in (0, 1):
        data = load(seed, partition=partition)
        assert held(data, "test") == labelled(*tiny_digits(200, seed=2))
        assert sorted(set(held(data, "train"))) == labelled(*tiny_digits(600, seed=1))
    assert data.schema == Schema(
        tuple("0123456789"),
        "dense",
        784,
        low=(0,) * 784,
        high=(255,) * 784,
        norm=255 * 28,
        shape=(1, 28, 28),
    )
    assert (data.train("site-1").x.dtype, data.encoder) == (np.uint8, Pixels())


def test_validation_images_are_cut_from_the_training_images(folder):
    data = load(validation=True)
    assert len(held(data, "test")) == 200
    both = [*set(held(data, "train")), *held(data, "test")]
    assert sorted(both) == labelled(*tiny_digits(600, seed=1))


def test_label_pairs_are_as_published():
    labels, result = split(TRAIN, TEST)
    for number, rows in enumerate(result.train.values()):
        expected = [TRAIN[digit] if digit // 2 == number else 100 for digit in range(10)]
        assert np.bincount(labels[np.unique(rows)]).tolist() == expected
    assert sorted(np.concatenate(list(result.test.values()))) == list(range(60_000, 70_000))
    assert np.bincount(labels[result.test["site-5"]]).tolist() == [17] * 8 + [974 - 68, 1009 - 68]
    assert not np.array_equal(result.train["site-1"], split(TRAIN, TEST, 1)[1].train["site-1"])


@given(
    st.lists(st.integers(30, 200), min_size=10, max_size=10),
    st.lists(st.integers(1, 4), min_size=10, max_size=10),
    st.integers(0, 2**32),
    st.sampled_from([None, "label-pairs", "iid", "dirichlet", "quantity"]),
    st.sampled_from([1.0, 0.3]),
    st.booleans(),
)
def test_no_row_is_at_more_sites_than_privacy_accounts_for(
    train, test, seed, partition, fraction, validation
):
    settings = {"partition": partition, "fraction": fraction, "validation": validation}
    _, result = split(train, test, seed, **settings)
    trained, tested = (
        Counter(np.concatenate(list(p.values()))) for p in (result.train, result.test)
    )
    most = sites_per_row(DataSettings(name="mnist", **settings))
    assert max(trained.values()) == most if fraction == 1 else max(trained.values()) <= most
    assert all(len(rows) == len(set(rows)) for rows in result.train.values())
    assert max(tested.values()) == 1
    assert not trained.keys() & tested.keys()
    assert all(len(rows) for rows in result.test.values())


def test_label_pairs_scale_to_a_smaller_set():
    data = load(name="digits", partition="label-pairs", sites=["site-2"])
    counts = np.bincount(data.train("site-2").y)
    assert data.trainers == ["site-2"]
    assert np.delete(counts, [2, 3]).tolist() == [2] * 8
    assert counts[2:4].min() > 140


def test_label_pairs_need_enough_rows_of_each_class():
    with pytest.raises(InputError, match=r"needs 4 training rows of every class.* has 3"):
        split([50] * 9 + [3], [5] * 10)


def test_new_features_keep_the_split_and_the_labels(folder):
    data = load(3, fraction=0.5)
    images = np.concatenate([tiny_digits(600, seed=1)[0], tiny_digits(200, seed=2)[0]])
    assert np.array_equal(data.every_row(), images.reshape(800, 784))
    assert data.encoder == Pixels()
    schema = Schema(data.schema.classes, "dense", 1)
    sums = data.with_features(images.sum(axis=(1, 2))[:, None], schema, lambda: "sums", ["Summed."])
    assert (sums.schema, sums.encoder, sums.notes, data.notes) == (schema, "sums", ["Summed."], [])
    assert np.array_equal(sums.train("site-4").x[:, 0], data.train("site-4").x.sum(axis=1))
    assert np.array_equal(sums.test("site-4").y, data.test("site-4").y)
    with pytest.raises(ValueError, match="800 rows"):
        data.with_features(np.zeros((600, 1)), schema, Pixels)


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("train-images-idx3", np.zeros(600), "not an idx file of images"),
        ("t10k-images-idx3", np.zeros((200, 8, 9)), "9 x 8, not 28 x 28"),
        ("train-labels-idx1", np.zeros(599), "599 labels for 600 images"),
        ("t10k-labels-idx1", np.full(200, 10), "the label 10"),
    ],
)
def test_files_that_are_not_mnist_are_named(folder, name, values, message):
    (folder / f"{name}-ubyte.gz").write_bytes(gzip.compress(idx_bytes(values)))
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        load()


@pytest.mark.slow
def test_the_real_images_have_the_published_counts(real_data):
    data = load(partition="iid", clients=1)
    train, test = data.train("site-1"), data.test("site-1")
    assert (np.bincount(train.y).tolist(), np.bincount(test.y).tolist()) == (TRAIN, TEST)
    assert train.x.mean() / 255 == pytest.approx(0.1307, abs=1e-4)
