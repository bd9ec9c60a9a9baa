"""Whole numbers of any width, packed into bytes."""

import numpy as np

from flclassificationdata.rows import Array


def packed_size(count: int, bits: int) -> int:
    return (count * bits + 7) // 8


def pack(values: Array, bits: int) -> Array:
    """The low `bits` of each value, as uint8."""
    octets = values.astype("<u8").reshape(-1, 1).view(np.uint8)
    return np.packbits(np.unpackbits(octets, 1, bits, "little"), bitorder="little")


def unpack(packed: Array, count: int, bits: int) -> Array:
    """(count,) int64, none of them negative."""
    digits = np.unpackbits(packed, count=count * bits, bitorder="little").reshape(count, bits)
    octets = np.zeros((count, 8), np.uint8)
    octets[:, : packed_size(1, bits)] = np.packbits(digits, axis=1, bitorder="little")
    return octets.view("<i8").ravel()
