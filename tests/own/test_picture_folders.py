"""Labels, masks and the parts of a split are told apart, or the reading stops."""

import numpy as np
import pytest
from own.test_own_images import read, save, stripes

from flclassificationdata.errors import InputError

X, Y, _ = stripes(24, (16, 16))
MASKS = (X > 140).astype(np.uint8) * 255


def lay_out(root, pattern, x=X, parts=("", "")):
    names = [pattern.format(label=Y[n], n=n, part=parts[n >= 16]) for n in range(len(x))]
    return save(root, names, x)


def rows_of(content):
    labels = np.array(content.meta["classes"])[content.arrays["labels"]]
    return sorted(zip(map(bytes, content.arrays["values"]), labels, strict=True))


ROWS = sorted(zip(map(bytes, X), Y, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pictures", "masks"),
    [
        ("{label}/images/{n}.png", "{label}/masks/{n}.png"),
        ("{label}/{label} ({n}).png", "{label}/{label} ({n})_mask.png"),
        ("{label}/{n}.png", "{label}/{n}_mask_1.png"),
        ("{label}/{n}.png", "{label}/mask_{n}.png"),
        ("images/{label}/{n}.png", "masks/{label}/{n}.png"),
        ("{label}/{n}.png", "{label}/masks/{n}.png"),
        ("{label}/{n}.png", "{label}_GT/{n}.png"),
        ("{label}/ISIC_{n}.png", "Ground Truth/ISIC_{n}_segmentation.png"),
    ],
)
def test_masks_are_left_out(tmp_path, pictures, masks):
    content = read(lay_out(lay_out(tmp_path, pictures), masks, MASKS))
    assert rows_of(content) == ROWS
    assert (content.meta["sites"], content.meta["dropped"]) == ([], {"segmentation mask": 24})


@pytest.mark.parametrize(
    "classes",
    [
        ("with_mask", "without_mask"),
        ("mask", "no mask"),
        ("bus", "car", "train"),
        ("beaker", "bus", "car", "flask", "test_tube", "train"),
        ("invalid", "valid"),
    ],
)
def test_a_class_with_such_a_name_is_a_class(tmp_path, classes):
    names = [f"{classes[n % len(classes)]}/{n // len(classes)}.png" for n in range(24)]
    content = read(save(tmp_path, names, X))
    assert (content.meta["classes"], content.meta["dropped"]) == (sorted(classes), {})
    assert "official_test" not in content.arrays


def test_masks_without_their_pictures_stop_the_reading(tmp_path):
    lay_out(lay_out(tmp_path, "{label}/{n}.png"), "masks/outline {n}.png", MASKS)
    with pytest.raises(InputError, match=r"look like segmentation masks.*as_is = \[.masks.\]"):
        read(tmp_path)
    assert read(tmp_path, as_is=["masks"]).meta["classes"] == ["down", "masks", "up"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "parts"),
    [
        ("{part}/{label}/{n}.png", ("training_set", "test_set")),
        ("{part}/{part}/{label}/{n}.png", ("seg_train", "seg_test")),
        ("{label}/{part}/{n}.png", ("TrainingData", "TestingData")),
        ("{part}/{label}/{n}.png", ("train2017", "val2017")),
        ("{label}_{part}/{n}.png", ("train", "test")),
    ],
)
def test_the_parts_of_a_split_are_neither_sites_nor_labels(tmp_path, pattern, parts):
    content = read(lay_out(tmp_path, pattern, parts=parts))
    assert (rows_of(content), content.meta["sites"]) == (ROWS, [])
    tested = content.arrays["values"][content.arrays["official_test"]]
    assert sorted(map(bytes, tested)) == sorted(map(bytes, X[16:]))


def test_masks_and_parts_and_sites_together(tmp_path):
    for site, own in (("north", slice(0, None, 3)), ("south", slice(1, None, 3))):
        for folder, x in (("images", X), ("masks", MASKS)):
            part = ["training_set"] * 16 + ["test_set"] * 8
            save(
                tmp_path,
                [f"{site}/{part[n]}/{Y[n]}/{folder}/{n}.png" for n in range(24)][own],
                x[own],
            )
    content = read(tmp_path)
    assert (content.meta["classes"], content.meta["sites"]) == (["down", "up"], ["north", "south"])
    assert content.arrays["official_test"].sum() == 5


def test_a_folder_beside_the_parts_stops_the_reading(tmp_path):
    lay_out(tmp_path, "{part}/{label}/{n}.png", parts=("train", "test"))
    save(tmp_path, ["extra/up/1.png"], X[:1] // 2)
    with pytest.raises(InputError, match=r"extra.* beside them none.*as_is = \[.splits.\]"):
        read(tmp_path)


def test_files_of_arrays_that_are_named_as_parts_are_no_sites(tmp_path):
    np.savez(tmp_path / "train.npz", x=X[:16], y=Y[:16])
    np.savez(tmp_path / "test.npz", x=X[16:], y=Y[16:])
    content = read(tmp_path)
    assert (content.meta["sites"], content.arrays["official_test"].sum()) == ([], 8)


def test_a_folder_of_copies_is_no_class(tmp_path):
    save(lay_out(tmp_path, "{label}/{n}.png"), [f"all/{n}.png" for n in range(24)], X)
    with pytest.raises(InputError, match=r"have another label too.*as_is = \[.labels.\]"):
        read(tmp_path)


def test_a_class_in_a_format_that_is_not_read_stops_the_reading(tmp_path):
    (lay_out(tmp_path, "{label}/{n}.png") / "left").mkdir()
    (tmp_path / "left/1.heic").write_bytes(b"\0")
    with pytest.raises(InputError, match="'left' has only pictures in a format that is not read"):
        read(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("validation", [False, True])
@pytest.mark.parametrize(
    ("holdout", "part"), [("hashed", ""), ("stratified", ""), (None, "train/")]
)
def test_copies_at_other_sites_stay_on_one_side(tmp_path, load, holdout, validation, part):
    for site, suffix in (("site-1", "png"), ("site-2", "bmp"), ("site-3", "tif")):
        lay_out(tmp_path, f"{site}/{part}{{label}}/{{n}}.{suffix}")
        if part:
            lay_out(tmp_path, f"{site}/test/{{label}}/{{n}}.png", X[:8] // 2)
    data = load(tmp_path, holdout=holdout, validation=validation)
    trained, scored = (
        {bytes(row) for site in data.sites for row in side(site).x}
        for side in (data.train, data.test)
    )
    assert scored
    assert trained.isdisjoint(scored)
