"""Three helpers of Flower's SecAgg+, replaced on both sides. The protocol itself stays Flower's.

Flower offers no hook for them, so they are replaced by name. tests/privacy/test_secagg.py fails
if an upgrade goes round any of them.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from flclassificationdata.rows import Array
from flsuite.privacy.fixedpoint import HALF_RANGE

# With these, Flower's scaling is the identity and its clipping has nothing to clip. The modulus
# leaves room for the sum of 2**17 sites.
RANGES: dict[str, Any] = {
    "clipping_range": float(HALF_RANGE),
    "quantization_range": 2 * HALF_RANGE,
    "modulus_range": 2**62,
    "max_weight": 1.0,
}


def cipher_masks(secret: bytes, modulus: int, shapes: list[tuple[int, ...]]) -> list[Array]:
    """Uniform int64 masks below a power of two: ChaCha20's key stream, keyed by the whole secret.

    Flower folds the secret to 32 bits, and seeds a Mersenne Twister with them. Each secret serves
    one mask in one round, so the nonce can be fixed.
    """
    key = HKDF(hashes.SHA256(), length=32, salt=None, info=b"flsuite mask 1").derive(secret)
    stream = Cipher(algorithms.ChaCha20(key, nonce=bytes(16)), mode=None).encryptor()
    return [
        np.frombuffer(stream.update(bytes(8 * math.prod(shape))), "<i8").reshape(shape)
        & (modulus - 1)
        for shape in shapes
    ]


def whole_numbers(arrays: list[Array], clipping_range: float, target_range: int) -> list[Array]:
    """In place of Flower's quantiser, which overflows int32 and rounds by NumPy's global state."""
    scale = target_range / (2 * clipping_range)
    return [np.rint((array + clipping_range) * scale).astype(np.int64) for array in arrays]


@contextmanager
def _this_thread(max_workers: int) -> Iterator[SimpleNamespace]:
    """In place of the threads that share secrets in pure Python: no faster, and not metered."""

    def one_by_one(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterable[Any]:
        return map(function, items)

    yield SimpleNamespace(map=one_by_one)


def install() -> None:
    site = import_module("flwr.client.mod.secure_aggregation.secaggplus_mod")
    server = import_module("flwr.server.workflow.secure_aggregation.secaggplus_workflow")
    shamir = import_module("flwr.common.secure_aggregation.crypto.shamir")
    for module, name, replacement in (
        (site, "pseudo_rand_gen", cipher_masks),
        (server, "pseudo_rand_gen", cipher_masks),
        (site, "quantize", whole_numbers),
        (shamir, "ThreadPoolExecutor", _this_thread),
    ):
        if not hasattr(module, name):
            raise ImportError(f"{module.__name__} has no {name}: this is not the pinned Flower")
        setattr(module, name, replacement)
