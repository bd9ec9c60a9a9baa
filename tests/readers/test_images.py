import gzip
import io
import struct
import zlib

import numpy as np
import pytest
from data_fixtures import idx_bytes, tiny_digits
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from flclassificationdata.errors import InputError
from flclassificationdata.features.encoders import Pixels, load_encoder
from flclassificationdata.readers.by_path import read_inputs

DIGITS = tiny_digits(5, seed=0)[0]


def read(path):
    told = []
    pictures = next(read_inputs(path, "image", told.append))
    rows = load_encoder(*Pixels().state()).encode(pictures)
    assert (rows.dtype, rows.shape) == (np.uint8, (len(pictures), 784))
    return [picture.source for picture in pictures], rows.reshape(-1, 28, 28), " ".join(told)


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def ell(scale=10, size=(400, 300), corner=(30, 50)):
    """A white L on black, 12 by 20 units, with strokes of 4."""
    image = Image.new("L", size)
    x, y = corner
    for width, top in [(4, 0), (12, 16)]:
        box = x, y + top * scale, x + width * scale - 1, y + 20 * scale - 1
        ImageDraw.Draw(image).rectangle(box, fill=255)
    return image


def assert_is_the_ell(pixels):
    # Its centre of mass is 11.8 rows down and 3.2 columns in, and belongs at row and column 14.
    expected = np.asarray(ell(1, (28, 28), (11, 2)))
    assert np.array_equal(pixels > 127, expected > 127)
    assert pixels[:2].max() == pixels[:, :11].max() == 0


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *[("PNG", mode) for mode in ("L", "RGB", "RGBA", "LA", "P", "I;16")],
        *[("BMP", "RGB"), ("GIF", "L"), ("TIFF", "I;16"), ("PPM", "L"), ("WEBP", "RGB")],
    ],
)
@pytest.mark.parametrize("inverted", [False, True])
def test_an_image_in_the_form_of_mnist_gives_exactly_its_row(tmp_path, kind, mode, inverted):
    values = 255 - DIGITS[0] if inverted else DIGITS[0]
    deep = Image.fromarray(values.astype(np.uint16) * 257)
    image = deep if mode == "I;16" else Image.fromarray(values).convert(mode)
    (tmp_path / "digit").write_bytes(encoded(image, kind, lossless=True))
    sources, [pixels], told = read(tmp_path / "digit")
    assert sources == [str(tmp_path / "digit")]
    assert np.array_equal(pixels, DIGITS[0])
    assert told == (f"1 dark on light, so inverted ({sources[0]})" if inverted else "")


@pytest.mark.slow
@given(st.integers(1, 12), st.tuples(st.integers(1, 200), st.integers(1, 50)))
def test_a_digit_is_found_at_any_size_and_place(tmp_path_factory, scale, corner):
    path = tmp_path_factory.getbasetemp() / "ell.bmp"
    ell(scale, corner=corner).save(path)
    assert_is_the_ell(read(path)[1][0])


def photograph():
    """Blue ink on dim, grainy, unevenly lit paper with a speck, from a camera held sideways."""
    ink = np.asarray(ell(40, (2400, 1600), (900, 400)))[..., None] / 255
    light = np.linspace(0.35, 0.6, 2400)[None, :, None]
    colours = light * (ink * [20, 20, 120] + (1 - ink) * [250, 245, 230])
    colours += np.random.default_rng(0).integers(-6, 7, (1600, 2400, 1))
    colours[100:112, 2000:2012] = 0
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown turned clockwise
    image = Image.fromarray(colours.clip(0).astype(np.uint8)).rotate(90, expand=True)
    return encoded(image, "JPEG", exif=exif)


def on_nothing(tone):
    return encoded(Image.merge("LA", [Image.new("L", (400, 300), tone), ell()]))


def card():
    alpha = Image.new("L", (400, 300))
    alpha.paste(255, (10, 10, 390, 290))
    return encoded(Image.merge("LA", [ell().point(lambda value: 255 - value), alpha]))


SAVED = {
    "photograph": photograph,
    "black on nothing": lambda: on_nothing(0),
    "white on nothing": lambda: on_nothing(255),
    "card on nothing": card,
    "one bit": lambda: encoded(ell().convert("1")),
    "print colours": lambda: encoded(ell().convert("CMYK"), "JPEG"),
    "ten bits": lambda: encoded(Image.fromarray(np.asarray(ell()).astype(np.uint16) * 4)),
    "floats": lambda: encoded(Image.fromarray(np.asarray(ell(), np.float32) / 255), "TIFF"),
}


@pytest.mark.slow
@pytest.mark.parametrize("how", SAVED)
def test_a_digit_reads_the_same_however_it_was_saved(tmp_path, how):
    (tmp_path / "ell").write_bytes(SAVED[how]())
    assert_is_the_ell(read(tmp_path / "ell")[1][0])


def test_a_folder_gives_its_images_in_order_and_tells_of_all_else(tmp_path):
    (tmp_path / "b").mkdir()
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    (tmp_path / "b" / "images.gz").write_bytes(gzip.compress(idx_bytes(DIGITS[1:3])))
    (tmp_path / "b" / "labels").write_bytes(idx_bytes(np.arange(2)))
    (tmp_path / "c-ubyte").write_bytes(idx_bytes(DIGITS[3:4]))
    first, second = map(Image.fromarray, DIGITS[[0, 4]])
    first.save(tmp_path / "a.tif", save_all=True, append_images=[second])
    Image.new("RGB", (1, 1), "white").save(tmp_path / "d.png")
    (tmp_path / "._a.png").write_bytes(b"\0\5\26\7")
    sources, pixels, told = read(tmp_path)
    names = ["a.tif", "b/images.gz#1", "b/images.gz#2", "c-ubyte#1", "d.png"]
    assert sources == [f"{tmp_path}/{name}" for name in names]
    assert np.array_equal(pixels, [*DIGITS[:4], np.zeros((28, 28))])
    for remark in (
        "1 skipped: hidden",
        "1 skipped: not PNG",
        "a link",
        "several frames",
        "1 blank",
    ):
        assert remark in told


def png_claiming(width, height):
    content = encoded(ell())
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


BAD = {
    "gone.png": (None, "No such file"),
    "empty.png": (b"", "damaged, or not a PNG"),
    "cut.png": (encoded(ell())[:200], "damaged"),
    "cut.jpg": (encoded(ell(), "JPEG")[:900], "damaged"),
    "large.png": (png_claiming(9000, 9000), "limit of 80 million pixels"),
    "larger.png": (png_claiming(10_000, 10_000), "limit of 80 million pixels"),
    "vast.png": (png_claiming(10**6, 10**6), "limit of 80 million pixels"),
    "nan.tif": (encoded(Image.new("F", (9, 9), np.nan), "TIFF"), "not finite"),
    "rows.csv": (b"x,y\n1,2\n", "reads images, and there are none.*not PNG"),
    "short-ubyte": (idx_bytes(DIGITS)[:-1], "announces 3,920 bytes, but 3,919 follow"),
    "long-ubyte": (idx_bytes(DIGITS) + b"\0", "but more follow"),
    "header-ubyte": (idx_bytes(DIGITS)[:9], "cut short"),
    "none-ubyte": (idx_bytes(DIGITS[:0]), "holds no images"),
    "vast-ubyte": (b"\0\0\x08\x03" + b"\xff" * 12, "limit of 1 GiB"),
    "cut-ubyte.gz": (gzip.compress(idx_bytes(DIGITS))[:-20], "cut short"),
}


@pytest.mark.parametrize("name", BAD)
def test_unusable_files_are_named(tmp_path, name):
    content, message = BAD[name]
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read(tmp_path / name)
