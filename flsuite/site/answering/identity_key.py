"""A site's identity key for pairwise masks."""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from flclassificationdata.errors import InputError

KEY_FILE = "identity.key"


def own_key(state: Path) -> X25519PrivateKey:
    """The key in the site's state folder. The first call makes it, and none replaces it."""
    path = state / KEY_FILE
    if not path.exists():
        _write_key(path)
    with suppress(ValueError, TypeError):
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
        if isinstance(key, X25519PrivateKey):
            return key
    raise InputError(f"{path} is no identity key: put it back, or delete it to get a new one")


def public_key(state: Path) -> str:
    return own_key(state).public_key().public_bytes_raw().hex()


def keyed_digest(state: Path, text: str) -> str:
    """Nobody but this site can compute it, so it confirms no guess at the text."""
    secret = own_key(state).private_bytes_raw()
    return hashlib.blake2b(text.encode(), digest_size=16, key=secret, person=b"mark").hexdigest()


def _write_key(path: Path) -> None:
    pem = X25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".") as draft:  # only its owner's
        draft.write(pem)
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):  # another run was quicker
            os.link(draft.name, path)
