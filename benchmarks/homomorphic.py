"""One secure sum by pairwise masks, by packed Paillier and by CKKS. It needs `pip install tenseal`.

Each site has a made-up update of the size of the default LSTM's, times its rows. All three ways
have room for the range that flsuite declares for an update, and their keys are made beforehand.
Under encryption the sites share one secret key: the server adds, and each site decrypts the sum.
Under masks the server reads the sum, and sends float32 back.

Under CKKS the sites must also keep decrypted values from the server, since their small errors can
reveal the key. A key that is shared out among the sites would remove the single secret, at the
price of a joint key generation and a further exchange for each decryption.
"""

import argparse
import secrets
import time
from collections.abc import Callable
from statistics import median
from typing import Any, Protocol

import gmpy2
import numpy as np
import tenseal
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from fl_secureboost import paillier
from fl_secureboost.bignums import new_primes, to_rows
from flclassificationdata.rows import Array
from flsuite.classifier import Part
from flsuite.privacy.fixedpoint import HALF_RANGE, FixedPoint
from flsuite.privacy.pairwise_masks import WORD, Masker, unmask
from flsuite.system.processes.metering import hardware

VALUES, ROWS, REPEATS = 15_426, 5_000, 5
CODE = FixedPoint({"change": Part((VALUES,), per_row=64.0)}, max_rows=1_000_000)


class Way(Protocol):
    def hide(self, site: int, values: Array) -> bytes: ...
    def add(self, messages: list[bytes]) -> bytes: ...
    def read(self, total: bytes) -> Array: ...


class Masks:
    def __init__(self, sites: int) -> None:
        self.maskers = [Masker(X25519PrivateKey.generate()) for _ in range(sites)]
        self.terms = secrets.token_bytes(32)

    def hide(self, site: int, values: Array) -> bytes:
        own = self.maskers[site]
        others = [masker.public for masker in self.maskers if masker is not own]
        return own.mask(CODE.encode({"change": values}), others, self.terms).tobytes()

    def add(self, messages: list[bytes]) -> bytes:
        total = unmask(np.frombuffer(message, WORD) for message in messages)
        self.terms = secrets.token_bytes(32)
        return CODE.decode(total)["change"].astype(np.float32).tobytes()

    def read(self, total: bytes) -> Array:
        return np.frombuffer(total, np.float32)


class Paillier:
    """The masks' whole numbers, side by side in a message, by SecureBoost's fast code."""

    def __init__(self, sites: int, key_bits: int = 2048) -> None:
        self.sites, self.primes = sites, new_primes(key_bits)
        self.n = self.primes[0] * self.primes[1]
        self.bits = (2 * HALF_RANGE * sites).bit_length()  # so that no sum carries into the next
        self.slots, self.width = (key_bits - 2) // self.bits, key_bits // 4

    def hide(self, site: int, values: Array) -> bytes:
        words = (CODE.encode({"change": values}) + HALF_RANGE).tolist()
        starts = range(0, VALUES, self.slots)
        messages = [gmpy2.pack(words[at : at + self.slots], self.bits) for at in starts]
        return paillier.encrypt(*self.primes, messages).tobytes()

    def add(self, messages: list[bytes]) -> bytes:
        rows, size = self._rows(b"".join(messages)), len(messages[0]) // self.width
        sums = paillier.add_into(self.n, rows, np.arange(len(rows))[:, None] % size, size)
        return to_rows(sums, self.n**2).tobytes()

    def read(self, total: bytes) -> Array:
        messages = paillier.decrypt(*self.primes, self._rows(total))
        words = [int(word) for message in messages for word in gmpy2.unpack(message, self.bits)]
        return CODE.decode(np.array(words) - self.sites * HALF_RANGE)["change"]

    def _rows(self, content: bytes) -> Array:
        return np.frombuffer(content, np.uint8).reshape(-1, self.width)


class Ckks:
    """A sum needs no multiplication, so the smallest ring with a 60-bit modulus serves."""

    def __init__(self, sites: int, degree: int = 4096) -> None:
        self.slots, self.secret = (
            degree // 2,
            tenseal.context(
                tenseal.SCHEME_TYPE.CKKS,
                degree,
                coeff_mod_bit_sizes=[60, 49],  # the last is only for keys
                encryption_type=tenseal.ENCRYPTION_TYPE.SYMMETRIC,
                n_threads=1,
            ),
        )
        self.secret.global_scale = 2.0 ** (58 - np.frexp(sites * CODE.limits["change"])[1])
        self.public = tenseal.context_from(self.secret.serialize(save_secret_key=False), 1)

    def hide(self, site: int, values: Array) -> bytes:
        parts = (values[at : at + self.slots].tolist() for at in range(0, VALUES, self.slots))
        return _joined([tenseal.ckks_vector(self.secret, part).serialize() for part in parts])

    def add(self, messages: list[bytes]) -> bytes:
        sums = []
        for parts in zip(*map(_parts, messages), strict=True):
            total, *others = (tenseal.ckks_vector_from(self.public, part) for part in parts)
            for other in others:
                total += other
            sums.append(total.serialize())
        return _joined(sums)

    def read(self, total: bytes) -> Array:
        vectors = (tenseal.ckks_vector_from(self.secret, part) for part in _parts(total))
        return np.concatenate([vector.decrypt() for vector in vectors])


def _joined(parts: list[bytes]) -> bytes:
    return b"".join(len(part).to_bytes(4) + part for part in parts)


def _parts(content: bytes) -> list[bytes]:
    parts, at = [], 0
    while at < len(content):
        start = at + 4
        parts.append(content[start : (at := start + int.from_bytes(content[at:start]))])
    return parts


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.process_time()
    return work(*arguments), 1000 * (time.process_time() - start)


def measure(way: Way, updates: Array) -> tuple[float, ...]:
    """A site's kB up and down and its CPU ms for each, the server's, and the mean's worst error."""
    messages, hiding = zip(*(timed(way.hide, *own) for own in enumerate(updates)), strict=True)
    total, adding = timed(way.add, list(messages))
    result, reading = timed(way.read, total)
    error = np.abs(result - updates.sum(axis=0)).max() / (ROWS * len(updates))
    sizes = median(map(len, messages)), len(total), sum(map(len, messages))
    up, down, received = (size / 1000 for size in sizes)
    return up, down, median(hiding), reading, received, adding, error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=6)
    sites = parser.parse_args().sites
    updates = ROWS * np.random.default_rng(0).normal(0, 0.01, (sites, VALUES))
    print(hardware(), f"TenSEAL {tenseal.__version__}")
    print(f"{sites} sites, {VALUES:,} values, the median of {REPEATS} sums. Times are CPU time.")
    print(f"{'':10}{'A site':^44}{'The server':^22}")
    heads = "sends kB", "gets kB", "hides ms", "reads ms", "gets kB", "adds ms", "error"
    print(f"{'':10}" + "".join(f"{head:>11}" for head in heads))
    for name, kind in {"Masks": Masks, "Paillier": Paillier, "CKKS": Ckks}.items():
        way = kind(sites)
        measure(way, updates)  # the pairs' secrets, and Paillier's tables
        repeats = [measure(way, updates) for _ in range(REPEATS)]
        *costs, error = map(median, zip(*repeats, strict=True))
        print(f"{name:<10}" + "".join(f"{cost:11.2f}" for cost in costs) + f"{error:11.1e}")


if __name__ == "__main__":
    main()
