"""Arrays and pictures are refused by their headers, before memory is taken for them."""

import gzip
import io
import struct
import tracemalloc
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image

from flclassificationdata.errors import InputError
from flclassificationdata.readers.arrays import read_arrays
from flclassificationdata.readers.images.idx import read_idx
from flclassificationdata.readers.images.pictures import decode


def header(shape, kind="<f8"):
    file = io.BytesIO()
    fields = {"descr": kind, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, fields)
    return file.getvalue()


def refused(read, message):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            read()
        assert tracemalloc.get_traced_memory()[1] < 5 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shape", [(10**9, 1000), (10**6, 3, 512, 512), (-1, 4), (2**62, 2**62)])
@pytest.mark.parametrize("member", ["x.npy", "y.npy", None])
def test_a_header_that_claims_more_than_the_file_holds(tmp_path, shape, member):
    path = tmp_path / ("a.npz" if member else "a.npy")
    path.write_bytes(header(shape))
    if member:
        members = {"x.npy": header((1, 1)) + bytes(8), "y.npy": header((1,)) + bytes(8)}
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in (members | {member: header(shape)}).items():
                archive.writestr(name, content)
    refused(lambda: read_arrays(path), "a header announces the shape")


@pytest.mark.parametrize("shape", [(400_000, 100), (2_000_000, 2, 2)])
def test_bytes_that_would_become_far_more_in_memory(tmp_path, shape):
    np.savez_compressed(tmp_path / "a.npz", x=np.zeros(shape, np.uint8))
    refused(lambda: read_arrays(tmp_path / "a.npz"), "200 times")


def test_an_idx_file_that_expands_too_far(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(struct.pack(">4I", 0x803, 10**6, 28, 28)))
    refused(lambda: read_idx(tmp_path / "a.gz", "images"), "200 times")


@pytest.mark.parametrize("size", [(10_000, 10_000), (70_000_000, 1)])
def test_a_picture_of_too_many_pixels(tmp_path, size):
    Image.new("L", (1, 1)).save(file := io.BytesIO(), "PNG")
    head = b"IHDR" + struct.pack(">2I", *size) + file.getvalue()[24:29]
    content = file.getvalue()[:12] + head + zlib.crc32(head).to_bytes(4) + file.getvalue()[33:]
    (tmp_path / "a.png").write_bytes(content)
    refused(lambda: decode(tmp_path / "a.png", 64), "larger than the limit")
