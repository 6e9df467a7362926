"""The API's TLS certificate: the lab's own, or one from a certificate authority in the data directory."""

import ipaddress
import os
import socket
import ssl
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import psutil
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from labd.core.clock import now
from labd.core.errors import InvalidError
from labd.core.settings import Settings
from labd_drivers.network import is_loopback

AUTHORITY_VALIDITY = timedelta(days=20 * 365)
SERVER_VALIDITY = timedelta(days=820)
"""Apple's systems refuse a server certificate that is valid for more than 825 days."""
RENEWAL_MARGIN = timedelta(days=365)
CLOCK_SKEW = timedelta(days=1)


@dataclass(frozen=True)
class ServerTls:
    context: ssl.SSLContext
    fingerprint: str
    """The SHA-256 of the server's certificate, which a browser also shows."""
    ca_file: Path | None
    """What a client needs to verify a generated certificate."""


def prepare_tls(settings: Settings, host: str) -> ServerTls | None:
    """Return the TLS configuration for listening on `host`, or None for clear text."""
    default = settings.tls_certificate is not None or not is_loopback(host)
    if not (default if settings.tls is None else settings.tls):
        return None
    certificate_file = settings.tls_certificate
    ca_file = None
    try:
        if certificate_file is None:
            host_names = [*_list_host_names(host), *settings.tls_names]
            certificate_file, ca_file = ensure_certificate(settings.data / "tls", host_names, now())
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        # Without `password`, OpenSSL would prompt on the terminal for an encrypted key.
        context.load_cert_chain(certificate_file, settings.tls_key, password="")
        certificate = x509.load_pem_x509_certificate(certificate_file.read_bytes())
    except (OSError, ValueError) as error:
        if settings.tls_certificate:
            raise InvalidError(
                f"cannot load tls_certificate = {settings.tls_certificate} with tls_key = {settings.tls_key}: {error}; "
                "give a PEM certificate chain and its unencrypted key"
            ) from None
        raise InvalidError(
            f"cannot use the certificates in {settings.data / 'tls'}: {error}; delete the directory if it is damaged"
        ) from None
    return ServerTls(context, certificate.fingerprint(hashes.SHA256()).hex(":").upper(), ca_file)


def _list_host_names(host: str) -> list[str]:
    """Return the names and addresses by which clients can reach `host`, without a DNS query."""
    families = {"0.0.0.0": socket.AF_INET, "::": socket.AF_INET6}
    addresses = [host]
    if host in families:
        entries = [entry for interface in psutil.net_if_addrs().values() for entry in interface]
        addresses = [entry.address.partition("%")[0] for entry in entries if entry.family == families[host]]
    machine_name = socket.gethostname()
    return ["localhost", machine_name, f"{machine_name.partition('.')[0]}.local", *addresses]


def ensure_certificate(directory: Path, host_names: Iterable[str], current_time: datetime) -> tuple[Path, Path]:
    """Return the file of the server's key and certificate, and that of the authority's certificate.

    A browser's exception holds for one certificate, so it is replaced only if it lacks a name or is near expiry.
    """
    directory.mkdir(mode=0o700, exist_ok=True)
    authority_file = directory / "ca-key.pem"
    server_file = directory / "server-key.pem"
    ca_file = directory / "ca.pem"
    names = [_parse_host_name(name) for name in dict.fromkeys(host_names)]
    if not authority_file.exists():
        server_file.unlink(missing_ok=True)
        _create_authority(authority_file, current_time)
    if not server_file.exists() or _needs_renewal(server_file, names, current_time):
        _create_server_certificate(server_file, authority_file, names, current_time)
    if not ca_file.exists() or ca_file.read_bytes() not in authority_file.read_bytes():
        authority = x509.load_pem_x509_certificate(authority_file.read_bytes())
        _replace_file(ca_file, authority.public_bytes(serialization.Encoding.PEM))
    return server_file, ca_file


def _parse_host_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name.encode("idna").decode())


def _needs_renewal(server_file: Path, names: list[x509.GeneralName], current_time: datetime) -> bool:
    certificate = x509.load_pem_x509_certificate(server_file.read_bytes())
    covered = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    is_current = certificate.not_valid_before_utc <= current_time < certificate.not_valid_after_utc - RENEWAL_MARGIN
    return not is_current or not set(names) <= set(covered)


def _create_authority(file: Path, current_time: datetime) -> None:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"labd CA {x509.random_serial_number():x}")])
    usage = x509.KeyUsage(
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=True,
        encipher_only=False,
        decipher_only=False,
    )
    builder = (
        _start_certificate(name, key, current_time, AUTHORITY_VALIDITY)
        .issuer_name(name)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
    )
    _save_key_and_certificate(file, key, builder.sign(key, hashes.SHA256()))


def _create_server_certificate(
    file: Path, authority_file: Path, names: list[x509.GeneralName], current_time: datetime
) -> None:
    authority = x509.load_pem_x509_certificate(authority_file.read_bytes())
    authority_key = serialization.load_pem_private_key(authority_file.read_bytes(), password=None)
    if not isinstance(authority_key, ec.EllipticCurvePrivateKey):
        raise ValueError(f"{authority_file.name} does not hold an elliptic-curve key")
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "labd")])
    builder = (
        _start_certificate(subject, key, current_time, SERVER_VALIDITY)
        .issuer_name(authority.subject)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
    )
    _save_key_and_certificate(file, key, builder.sign(authority_key, hashes.SHA256()))


def _start_certificate(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, current_time: datetime, validity: timedelta
) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(current_time - CLOCK_SKEW)
        .not_valid_after(current_time + validity)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _save_key_and_certificate(file: Path, key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate) -> None:
    pem = serialization.Encoding.PEM
    private_key = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    _replace_file(file, private_key + certificate.public_bytes(pem))


def _replace_file(file: Path, content: bytes) -> None:
    draft = file.with_suffix(".draft")
    draft.touch(0o600)
    with draft.open("wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(file)
