"""What the server's and a site's connections to a SuperLink have in common."""

import ipaddress
import os
import secrets
import ssl
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
from cryptography.hazmat.primitives import serialization as codec
from cryptography.hazmat.primitives.asymmetric import ec

from flclassificationdata.errors import InputError, RunError


@contextmanager
def unproxied_on_loopback(address: str) -> Iterator[None]:
    """An HTTP client that is created in the block reaches this machine directly.

    httpx reads HTTPS_PROXY and its like when a client is created, and applies them to loopback
    too, where they would lead to the proxy's machine. Flower passes on no option against that.
    """
    before = os.environ.get("no_proxy")
    if _is_loopback(address):
        os.environ["no_proxy"] = "*"
    try:
        yield
    finally:
        if before is None:
            os.environ.pop("no_proxy", None)
        else:
            os.environ["no_proxy"] = before


@contextmanager
def reaching(address: str | None) -> Iterator[None]:
    """Give up on a SuperLink that has gone, with an error that the run's record can hold."""
    try:
        yield
    except httpx.HTTPError as error:
        cause = str(error).partition("\n")[0]
        raise RunError(f"no connection to the SuperLink at {address}: {cause}") from error


def _is_loopback(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]") or address
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def site_tls(ca: Path, key: ec.EllipticCurvePrivateKey) -> ssl.SSLContext:
    """It trusts only `ca`, and shows the `node.crt` beside that, if there is one."""
    context, file = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ca
    try:
        context.load_verify_locations(ca)
        if (file := ca.with_name("node.crt")).exists():
            _show(context, file, key)
    except OSError as error:
        if getattr(error, "reason", None) == "KEY_VALUES_MISMATCH":
            raise RunError(
                f"{file} is for another key than this node's: it is an old one, "
                "or its key is not registered"
            ) from None
        raise InputError(f"cannot read the certificate {file}: {error}") from error
    return context


def _show(context: ssl.SSLContext, certificate: Path, key: ec.EllipticCurvePrivateKey) -> None:
    """OpenSSL takes a key only from a file, and not in OpenSSH's format."""
    password = secrets.token_hex().encode()
    locked = codec.BestAvailableEncryption(password)
    with tempfile.TemporaryDirectory(prefix="flsuite-") as folder:
        path = Path(folder, "key")
        path.write_bytes(key.private_bytes(codec.Encoding.PEM, codec.PrivateFormat.PKCS8, locked))
        context.load_cert_chain(certificate, path, password)


class Patience:
    """Asks the SuperLink to hold a poll until it has a message: see `long_polls.py`."""

    seconds = 0

    def intercept(self, context: Any, call_next: Callable[[Any], httpx.Response]) -> httpx.Response:
        if self.seconds and context.rpc_method.endswith("/PullMessages"):
            context.request.headers["Prefer"] = f"wait={self.seconds}"
        return call_next(context)
