"""HTTP to one daemon, with its problem details raised as errors."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx

from labd.core import errors, places
from labd_drivers.network import is_loopback

PATIENT = httpx.Timeout(None, connect=10)
"""For requests that may wait on a download or on the disk."""


class UnreachableError(errors.LabdError):
    """The daemon, or its database, does not answer just now."""

    status = 503


def resolve_endpoint(address: str, ca_file: Path | None) -> tuple[httpx.URL, Path | None]:
    """Return the daemon's URL, and the certificate authority to verify it with if that is not a public one.

    An address without a scheme means HTTPS, except on loopback with no known certificate authority.
    """
    has_scheme = "://" in address
    try:
        url = httpx.URL(address if has_scheme else f"http://{address}")
    except httpx.InvalidURL as error:
        raise errors.InvalidError(f"the daemon's address is not a URL: {error}") from None
    is_local = is_loopback(url.host)
    if is_local and ca_file is None and url.port and places.get_ca_link(url.port).exists():
        ca_file = places.get_ca_link(url.port)
    if not has_scheme and (ca_file or not is_local):
        url = httpx.URL(f"https://{address}")
    return url, ca_file if url.scheme == "https" else None


class Connection:
    def __init__(self, url: str | None, token: str | None, ca_file: str | Path | None = None) -> None:
        address = url or os.environ.get("LABD_URL") or f"127.0.0.1:{places.DEFAULT_PORT}"
        ca_file = ca_file or os.environ.get("LABD_CA_FILE")
        self.url, ca_file = resolve_endpoint(address, Path(ca_file).expanduser() if ca_file else None)
        local = is_loopback(self.url.host)
        self._token = token or os.environ.get("LABD_TOKEN")
        self._token_link = places.token_link(self.url.port or 80) if local else None
        try:
            verify = ssl.create_default_context(cafile=ca_file) if ca_file else True
        except OSError as error:
            raise errors.InvalidError(
                f"cannot load the certificate authority {ca_file} ({error}); set LABD_CA_FILE to a PEM file"
            ) from None
        timeout = httpx.Timeout(120, connect=10)
        # A proxy from the environment must not see the token of a daemon on this machine.
        self._http = httpx.Client(base_url=self.url, timeout=timeout, trust_env=not local, verify=verify)

    def json(self, method: str, path: str, **options: Any) -> Any:
        with self.stream(method, path, **options) as reply:
            return reply.json() if reply.read() else None

    def content(self, path: str, **options: Any) -> bytes:
        with self.stream("GET", path, **options) as reply:
            return reply.read()

    @contextmanager
    def stream(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        token = self._token or self._local_token()
        headers = options.pop("headers", {}) | ({"Authorization": f"Bearer {token.strip()}"} if token else {})
        try:
            with self._http.stream(method, path, headers=headers, **options) as reply:
                if reply.is_error:
                    raise _error(reply)
                yield reply
        except httpx.TransportError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise errors.LabdError(
                    f"cannot verify labd at {self.url} ({error}); set LABD_CA_FILE to a copy of tls/ca.pem from its "
                    "data directory, and use a host name that is its own or is in its tls_names"
                ) from None
            hint = ""
            if "WRONG_VERSION_NUMBER" in str(error):
                hint = " to an http:// address if the daemon has tls = false"
            elif isinstance(error, httpx.RemoteProtocolError | httpx.ReadError) and self.url.scheme == "http":
                hint = " to an https:// address if the daemon uses TLS"
            raise UnreachableError(
                f"no answer from labd at {self.url} ({error}); start it with `labd serve`, or set LABD_URL{hint}"
            ) from None

    def close(self) -> None:
        self._http.close()

    def _local_token(self) -> str | None:
        with suppress(OSError):
            return self._token_link.read_text() if self._token_link else None
        return None


def _error(reply: httpx.Response) -> errors.LabdError:
    reply.read()
    problem = reply.headers.get("content-type") == "application/problem+json"
    detail = reply.json()["detail"] if problem else f"{reply.url} replied {reply.status_code} {reply.reason_phrase}"
    if reply.status_code == 401:
        detail = "the daemon needs a valid token; set LABD_TOKEN to one from `labd token create`, or to its own"
    return (errors.BY_STATUS | {503: UnreachableError}).get(reply.status_code, errors.LabdError)(detail)
