"""One random stream for each purpose, so that no draw shifts another."""

import hashlib

import numpy as np


def stream(seed: int, *purpose: str | int) -> np.random.Generator:
    """A generator that depends only on the seed and the purpose, as in `stream(0, "split")`."""
    digest = hashlib.sha256(repr((int(seed), *map(str, purpose))).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))
