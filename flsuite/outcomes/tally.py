"""Sums over held-out rows that add up over sites, so that no site shows a row's prediction."""

import zlib
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from flclassificationdata.rows import Arrays

# Its outcome names the arrays. One called `odds` is a histogram, by class, side and bin. That of a
# small site has 16 bits, so only `added` may add tallies.
Tally: TypeAlias = Arrays

# A histogram travels every round, so the curves get a coarse AUC and the final score a fine one.
CURVE_BINS = 512
FINAL_BINS = 8192


def added(counts: Iterable[Tally]) -> Tally:
    """The sum of one tally or more."""
    first, *others = counts
    total = {name: array.astype(np.result_type(array, np.int64)) for name, array in first.items()}
    for name, array in total.items():
        for other in others if array.size else ():
            array += other[name]
    return total


def packed(tally: Tally) -> Arrays:
    """A compact form to send. Most bins are empty, so the histogram is compressed."""
    if "odds" not in tally:
        return tally
    packer = zlib.compressobj(1, wbits=12, memLevel=4)  # larger tables take long to set up
    odds = packer.compress(tally["odds"].astype(_word(tally)).tobytes()) + packer.flush()
    return tally | {"odds": np.frombuffer(odds, np.uint8)}


def unpacked(arrays: Arrays) -> Tally:
    if "odds" not in arrays:
        return arrays
    odds = np.frombuffer(zlib.decompress(arrays["odds"].tobytes()), _word(arrays)).astype(np.int64)
    return arrays | {"odds": odds.reshape(len(arrays["confusion"]), 2, -1)}


def _word(tally: Tally) -> str:
    """No bin counts more than all rows. Compression takes its time by the byte."""
    rows = sum(tally["confusion"].ravel().tolist())
    return "u1" if rows < 2**8 else "<u2" if rows < 2**16 else "<u4"
