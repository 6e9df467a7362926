"""Which connections are encrypted. No test here opens a socket."""

import hashlib
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
import trustme
from typer.testing import CliRunner

from labd.cli import pair
from labd.client.connection import resolve_endpoint
from labd.core.errors import InvalidError
from labd.daemon.config import load
from labd.daemon.tls import ensure_certificate, prepare_tls
from labd_drivers.zigbee2mqtt import pairing

BROKER = '[lights.lamp]\ndriver = "zigbee2mqtt"\n'
LOGIN = f'{BROKER}credentials = "login.json"\n'


def load_settings(directory, text=""):
    (directory / "labd.toml").write_text(f'name = "desk"\ndata = "."\n{text}')
    return load(directory / "labd.toml").settings


def perform_handshake(server_context, ca_file, host_name):
    """Return the server's certificate as OpenSSL verified it, over memory buffers."""
    to_server = ssl.MemoryBIO()
    to_client = ssl.MemoryBIO()
    server = server_context.wrap_bio(to_server, to_client, server_side=True)
    client = ssl.create_default_context(cafile=ca_file).wrap_bio(to_client, to_server, server_hostname=host_name)
    for peer in (client, server, client, server):
        with suppress(ssl.SSLWantReadError):
            peer.do_handshake()
    return client.getpeercert(binary_form=True)


@pytest.mark.parametrize(
    ("host", "text", "expected"),
    [
        *((host, "", False) for host in ("127.0.0.1", "127.8.0.1", "::1", "localhost")),
        *((host, "", True) for host in ("0.0.0.0", "::", "192.0.2.7", "localhost.example")),
        ("0.0.0.0", "tls = false", False),
        ("127.0.0.1", "tls = true", True),
    ],
)
def test_the_api_uses_tls_off_loopback_unless_it_is_disabled(tmp_path, host, text, expected):
    assert (prepare_tls(load_settings(tmp_path, text), host) is not None) == expected


def test_a_generated_certificate_is_valid_for_its_names_only(tmp_path):
    tls = prepare_tls(load_settings(tmp_path, 'tls_names = "bench.example"'), "0.0.0.0")
    for host_name in ("127.0.0.1", "localhost", "bench.example"):
        certificate = perform_handshake(tls.context, tls.ca_file, host_name)
        assert bytes.fromhex(tls.fingerprint.replace(":", "")) == hashlib.sha256(certificate).digest()
    with pytest.raises(ssl.SSLCertVerificationError):
        perform_handshake(tls.context, tls.ca_file, "other.example")
    assert b"PRIVATE KEY" not in tls.ca_file.read_bytes()


@pytest.mark.parametrize(
    ("host_names", "elapsed_days", "is_renewed"),
    [(["a"], 400, False), (["a", "b", "192.0.2.7"], 0, True), (["a"], 500, True), (["a"], -2, True)],
)
def test_renewal_keeps_the_certificate_authority(tmp_path, host_names, elapsed_days, is_renewed):
    start = datetime(2027, 1, 1, tzinfo=UTC)
    server, authority = (file.read_bytes() for file in ensure_certificate(tmp_path, ["a", "b"], start))
    server_file, ca_file = ensure_certificate(tmp_path, host_names, start + timedelta(days=elapsed_days))
    assert (server_file.read_bytes() != server, ca_file.read_bytes()) == (is_renewed, authority)


def test_a_configured_certificate_is_served_and_a_missing_key_is_named(tmp_path):
    authority = trustme.CA()
    issued = authority.issue_cert("bench.example")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "chain.pem")
    settings = load_settings(tmp_path, 'tls_certificate = "chain.pem"\ntls_key = "key.pem"')
    with pytest.raises(InvalidError, match=r"tls_key = .*key\.pem"):
        prepare_tls(settings, "127.0.0.1")
    issued.private_key_pem.write_to_path(tmp_path / "key.pem")
    served = perform_handshake(prepare_tls(settings, "127.0.0.1").context, tmp_path / "ca.pem", "bench.example")
    assert served == ssl.PEM_cert_to_DER_cert((tmp_path / "chain.pem").read_text())


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("bench.example:8420", "https://bench.example:8420"),
        ("bench.example:80", "https://bench.example:80"),
        ("http://bench.example:8420", "http://bench.example:8420"),
        ("127.0.0.1:8420", "http://127.0.0.1:8420"),
    ],
)
def test_a_client_uses_clear_text_off_loopback_only_if_the_url_says_so(tmp_path, monkeypatch, address, expected):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert str(resolve_endpoint(address, None)[0]) == expected


@pytest.mark.parametrize(
    ("text", "setting"),
    [
        ('dask = "head.example:8786"', "allow_cleartext_dask"),
        ('dask = "tcp://[2001:db8::1]:8786"', "allow_cleartext_dask"),
        (f'{LOGIN}host = "hub.example"', "allow_cleartext"),
        (f'{LOGIN}host = "192.0.2.7"\ntls = false', "allow_cleartext"),
    ],
)
def test_clear_text_off_loopback_is_refused_until_the_named_setting_allows_it(tmp_path, text, setting):
    with pytest.raises(InvalidError, match=f"clear text.* {setting} = true"):
        load_settings(tmp_path, text)
    assert load_settings(tmp_path, f"{text}\n{setting} = true").name == "desk"


@pytest.mark.parametrize(
    "text",
    [
        'dask = "tls://head.example:8786"',
        'dask = "[::1]:8786"',
        f'{LOGIN}host = "hub.example"\ntls = true',
        f'{LOGIN}host = "127.0.0.1"',
        f'{BROKER}host = "hub.example"',
    ],
)
def test_tls_loopback_and_a_broker_without_a_login_need_no_setting(tmp_path, text):
    assert load_settings(tmp_path, text).name == "desk"


def test_pairing_sends_no_clear_text_login_without_the_option(tmp_path, monkeypatch):
    logins = []

    async def record_login(settings, login):
        logins.append(login.password)
        return []

    monkeypatch.setattr(pairing, "_lights", record_login)
    command = ["zigbee2mqtt", "hub.example", "--username", "lab", "--out", str(tmp_path / "login.json")]
    refused = CliRunner().invoke(pair.app, command, "secret\n")
    assert (refused.exit_code, "--allow-cleartext" in refused.output, logins) == (1, True, [])
    allowed = CliRunner().invoke(pair.app, [*command, "--allow-cleartext"], "secret\n")
    assert (allowed.exit_code, "allow_cleartext = true" in allowed.output, logins[0]) == (0, True, "secret")


def test_init_asks_before_it_allows_a_clear_text_login(tmp_path, monkeypatch):
    async def list_no_lights(settings):
        return []

    monkeypatch.setattr(pairing, "paired_lights", list_no_lights)
    table = {"host": "hub.example", "tls": False, "credentials": str(tmp_path / "login.json")}
    with CliRunner().isolation("\n"), pytest.raises(InvalidError, match="clear text"):
        pair.on_zigbee2mqtt(table, None)
    with CliRunner().isolation("y\n"):
        pair.on_zigbee2mqtt(table, None)
    assert table["allow_cleartext"] is True
