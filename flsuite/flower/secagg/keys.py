"""X25519 and AES-GCM in place of the P-384 and Fernet of Flower's SecAgg+, at a tenth of the cost.

Keys stay 32 raw bytes throughout, so Flower's conversions from and to PEM have nothing to do.
"""

import os
from functools import lru_cache

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

KEY_BYTES = 32
_NONCE_BYTES = 12
SEAL_BYTES = _NONCE_BYTES + 16  # what `seal` adds to a text

# Loading a key costs as much as an agreement, and Flower asks anew for each neighbour.
_loaded = lru_cache(maxsize=16)(X25519PrivateKey.from_private_bytes)


def new_pair() -> tuple[bytes, bytes]:
    """A private key and its public key."""
    private = X25519PrivateKey.generate()
    return private.private_bytes_raw(), private.public_key().public_bytes_raw()


def agree(private: bytes, public: bytes) -> bytes:
    """The key that two sites have in common."""
    secret = _loaded(private).exchange(X25519PublicKey.from_public_bytes(public))
    return HKDF(hashes.SHA256(), length=32, salt=None, info=b"flsuite secagg 2").derive(secret)


def seal(key: bytes, text: bytes, vouching: bytes = b"") -> bytes:
    """The text encrypted. It opens only for one who states the same `vouching`."""
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, text, vouching)


def unseal(key: bytes, sealed: bytes, vouching: bytes = b"") -> bytes:
    """It is an `InvalidTag` or a `ValueError` if anything was changed."""
    return AESGCM(key).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], vouching)
