"""A federation's CA, and the keys and certificates of its server and its nodes, all on P-384."""

import hashlib
import ipaddress
import os
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, unquote

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as codec
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from flclassificationdata.errors import InputError
from flclassificationdata.storage.files import write_file

T = TypeVar("T")

_VALID = timedelta(days=1825)
_CLOCK_SLACK = timedelta(days=1)
_SITE = "site="


def write_certificates(authority: Path, server: Path, hosts: Iterable[str]) -> None:
    """`ca.key` goes into `authority`; `ca.crt`, `server.crt` and `server.key` into `server`."""
    ca_key, server_key = _new_key(), _new_key()
    _sign(server, ca_key, server_key, hosts)
    _write_secret(authority / "ca.key", ca_key, codec.PrivateFormat.PKCS8)
    _write_secret(server / "server.key", server_key, codec.PrivateFormat.PKCS8)


def renew_certificates(authority: Path, server: Path, hosts: Iterable[str]) -> None:
    """Both certificates anew, for the keys that they have."""
    ca_key = authority_key(authority, server)
    _sign(server, ca_key, _key_of(server / "server.crt", server / "server.key"), hosts)


def authority_key(authority: Path, server: Path) -> ec.EllipticCurvePrivateKey:
    return _key_of(server / "ca.crt", authority / "ca.key")


def write_node_certificate(
    path: Path, node: ec.EllipticCurvePublicKey, ca_key: ec.EllipticCurvePrivateKey
) -> None:
    """For the proxy. It is named after its key, so it is worth nothing once that is barred."""
    certificate = (
        _certificate(fingerprint(node), node, ca_key)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]), critical=False)
    )
    write_file(path, certificate.sign(ca_key, hashes.SHA384()).public_bytes(codec.Encoding.PEM))


def fingerprint(node: ec.EllipticCurvePublicKey) -> str:
    public = node.public_bytes(codec.Encoding.DER, codec.PublicFormat.SubjectPublicKeyInfo)
    return hashlib.sha256(public).hexdigest()


def hosts_of(server: Path) -> list[str]:
    """That its certificate holds for. The first is the one that sites use."""
    extensions = _read_certificate(server / "server.crt").extensions
    names = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    return [str(name.value) for name in names]


def valid_until(certificate: Path) -> datetime:
    return _read_certificate(certificate).not_valid_after_utc


def _sign(
    server: Path,
    ca_key: ec.EllipticCurvePrivateKey,
    server_key: ec.EllipticCurvePrivateKey,
    hosts: Iterable[str],
) -> None:
    uses = dict.fromkeys(
        ("content_commitment", "key_encipherment", "data_encipherment", "key_agreement"), False
    ) | dict.fromkeys(("digital_signature", "encipher_only", "decipher_only"), False)
    ca = (
        _certificate("flsuite CA", ca_key.public_key(), ca_key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(x509.KeyUsage(key_cert_sign=True, crl_sign=True, **uses), critical=True)
    )
    own = (
        _certificate("flsuite server", server_key.public_key(), ca_key)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectAlternativeName(map(_name, dict.fromkeys(hosts))), False)
    )
    for path, builder in ((server / "ca.crt", ca), (server / "server.crt", own)):
        write_file(path, builder.sign(ca_key, hashes.SHA384()).public_bytes(codec.Encoding.PEM))


def _read_certificate(path: Path) -> x509.Certificate:
    return _read(path, "certificate", x509.load_pem_x509_certificate)


def _key_of(certificate: Path, path: Path) -> ec.EllipticCurvePrivateKey:
    public = _read_certificate(certificate).public_key()
    key = _read(path, "key", lambda pem: codec.load_pem_private_key(pem, None))
    if not isinstance(key, ec.EllipticCurvePrivateKey) or key.public_key() != public:
        raise InputError(f"{path} is not the key of {certificate}")
    return key


def _read(path: Path, what: str, load: Callable[[bytes], T]) -> T:
    try:
        return load(path.read_bytes())
    except (OSError, TypeError, ValueError, UnsupportedAlgorithm) as error:
        raise InputError(f"cannot read the {what} {path}: {error}") from error


def write_node_key(private: Path, public: Path, site: str = "") -> None:
    """In OpenSSH's formats, which Flower's own commands read too."""
    key = _new_key()
    _write_secret(private, key, codec.PrivateFormat.OpenSSH)
    line = key.public_key().public_bytes(codec.Encoding.OpenSSH, codec.PublicFormat.OpenSSH)
    public.write_bytes(line + f" {_SITE}{quote(site)}\n".encode())


def site_in(public: Path) -> str | None:
    """The name in the key's comment."""
    comment = public.read_text(errors="replace").partition(f" {_SITE}")[2]
    return unquote(comment.strip()) or None


def read_private(path: Path) -> ec.EllipticCurvePrivateKey:
    key = _read(path, "key", lambda text: codec.load_ssh_private_key(text, None))
    if os.name == "posix" and path.stat().st_mode & 0o077:
        raise InputError(f"others can read the key {path}: chmod 600 it")
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise InputError(f"{path} is not an elliptic-curve key")
    return key


def read_public(path: Path) -> ec.EllipticCurvePublicKey:
    key = _read(path, "key", codec.load_ssh_public_key)
    if not isinstance(key, ec.EllipticCurvePublicKey):
        raise InputError(f"{path} is not an elliptic-curve key")
    return key


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP384R1())


def _certificate(
    subject: str, key: ec.EllipticCurvePublicKey, signer: ec.EllipticCurvePrivateKey
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    return (
        x509.CertificateBuilder()
        .subject_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, subject)]))
        .issuer_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "flsuite CA")]))
        .public_key(key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SLACK)
        .not_valid_after(now + _VALID)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
        .add_extension(issuer, critical=False)
    )


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _write_secret(path: Path, key: ec.EllipticCurvePrivateKey, form: codec.PrivateFormat) -> None:
    path.touch(mode=0o600, exist_ok=False)
    path.write_bytes(key.private_bytes(codec.Encoding.PEM, form, codec.NoEncryption()))
