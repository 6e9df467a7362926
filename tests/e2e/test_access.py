"""Tokens, limits, and requests that make no sense."""

import os
import re
import stat
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest

from labd.client import Lab
from labd.core.errors import LabdError
from tests.conftest import ROOT
from tests.lab import TOKEN, Served, serve_no_devices, until
from tests.postgres import PASSWORD


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    with serve_no_devices(tmp_path_factory.mktemp("desk")) as served:
        yield served


def routes(served):
    paths = served.http.get("/openapi.json").json()["paths"]
    return [
        (method.upper(), re.sub(r"\{\w+\}", "1", path.replace("{name}", "desk")))
        for path, methods in paths.items()
        for method in methods
    ]


def status(served, method, path, token):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return served.http.send(httpx.Request(method, served.url + path, headers=headers)).status_code


def test_every_route_but_health_refuses_a_caller_with_no_token_or_a_wrong_one(desk):
    for token in (None, "wrong"):
        assert [route for route in routes(desk) if status(desk, *route, token) != 401] == [("GET", "/healthz")]


def test_a_reader_changes_nothing_an_operator_is_recorded_and_a_revoked_token_is_dead(desk, tmp_path):
    reader, operator = (
        desk.cli("token", "create", role[0], "--role", role).stdout.strip() for role in ("read", "operate")
    )
    of_participants = [route for route in routes(desk) if route[1].startswith("/v1/participant")]
    changes = [route for route in routes(desk) if route[0] != "GET" and route[1] != "/v1/session"]
    assert {status(desk, *route, reader) for route in changes if route not in of_participants} == {403}
    assert {status(desk, *route, token) for route in of_participants for token in (reader, TOKEN)} == {401}
    assert status(desk, "GET", "/v1/tables/trials", reader) == 200
    assert {status(desk, "GET", path, operator) for path in ("/v1/tokens", "/v1/backup/database")} == {403}

    (tmp_path / "a.jpg").write_bytes(b"no picture")
    (tmp_path / "plan.yaml").write_text("kind: media\nfiles: a.jpg")
    assert desk.cli("run", tmp_path / "plan.yaml", LABD_TOKEN=operator).returncode == 0
    assert desk.lab.runs()[0].submitted_by == "o"
    stored = b"".join(path.read_bytes() for path in (desk.folder / "data").glob("labd.db*"))
    assert b"operate" in stored
    assert not any(secret.encode() in stored + desk.log().encode() for secret in (reader, operator, TOKEN))

    assert desk.cli("token", "revoke", "o").returncode == 0
    assert status(desk, "GET", "/v1/runs", operator) == 401


def test_with_no_token_set_the_daemon_makes_a_private_one_that_the_local_cli_finds(tmp_path):
    with serve_no_devices(tmp_path, LABD_TOKEN=None) as served:
        assert stat.S_IMODE((tmp_path / "data/token").stat().st_mode) == 0o600
        assert served.cli_json("status")["rig"]["name"] == "desk"
        assert "needs a valid token" in served.cli("status", XDG_STATE_HOME=str(tmp_path / "other")).stderr
        listening = [each for each in psutil.Process(served.process.pid).net_connections() if each.status == "LISTEN"]
        assert [each.laddr.ip for each in listening] == ["127.0.0.1"]


def test_a_tls_daemon_creates_only_private_files_and_its_clients_verify_it(tmp_path):
    (tmp_path / "labd.toml").write_text('name = "desk"\ndata = "data"\ntls = true')
    served = Served(tmp_path / "labd.toml", {})
    address = f"127.0.0.1:{served.port}"
    with served.lab, served.http:
        served.start(wait=False)
        try:
            until(lambda: served.process.poll() is not None or '"serving"' in served.log())
            assert served.cli("status", LABD_URL=address).returncode == 0, served.log()
            with Lab(address, TOKEN, tmp_path / "data/tls/ca.pem") as lab:
                assert lab.rig().name == "desk"
            with Lab(f"https://{address}", TOKEN) as lab, pytest.raises(LabdError, match="set LABD_CA_FILE"):
                lab.rig()
            with pytest.raises(LabdError, match="https:// address if the daemon uses TLS"):
                served.lab.rig()
            assert [path for path in (tmp_path / "data").rglob("*") if path.stat().st_mode & 0o077] == []
        finally:
            served.stop()
    assert "Traceback" not in served.log()


def test_a_body_past_the_limit_is_refused_whether_or_not_it_states_its_length(desk):
    for body in (b"#" * 5_000_000, iter([b"#" * 1_000_000] * 5)):
        assert desk.http.post("/v1/runs", content=body).status_code == 413


def test_an_unreachable_database_is_reported_without_its_password(desk):
    url = f"postgresql://labd:{PASSWORD}@127.0.0.1:1/labd"
    (settings := desk.folder / "other.toml").write_text('name = "other"')
    refused = desk.cli("serve", "--config", settings, LABD_DATABASE=url)
    assert (refused.returncode, "cannot open the store" in refused.stderr, PASSWORD in refused.stderr) == (
        1,
        True,
        False,
    )


SCHEMATHESIS = """
[phases.coverage]
unexpected-methods = []  # FastAPI's own 405.

[[operations]]
include-name = "POST /v1/runs"  # Every bound of every field of seven kinds of plan is 5,000 requests.
phases.coverage.enabled = false
generation.max-examples = 40
"""


@pytest.mark.timeout(600)
def test_schemathesis_finds_no_server_error_on_either_database(tmp_path, postgres):
    with (
        serve_no_devices(tmp_path / "one", HF_HUB_OFFLINE="1") as served,
        serve_no_devices(tmp_path / "other", LABD_DATABASE=postgres.new_database(), HF_HUB_OFFLINE="1") as other,
    ):
        (tmp_path / "a.jpg").write_bytes(b"no picture")
        for each in (served, other):
            each.finish({"kind": "media", "files": tmp_path / "a.jpg"}, "incomplete")
        (tmp_path / "schemathesis.toml").write_text(SCHEMATHESIS)
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{served.url}/openapi.json"]
        command += ["--header", f"Authorization: Bearer {TOKEN}", "--seed", "1"]
        command += ["--checks", "not_a_server_error,nor_on_the_other"]
        command += ["--request-timeout", "200", "--suppress-health-check", "too_slow"]
        # The stream of events never ends.
        command += ["--max-examples", "8", "--phases", "coverage,fuzzing", "--exclude-path", "/v1/events"]
        environment = os.environ | {
            "SCHEMATHESIS_HOOKS": "tests.e2e.resending",
            "PYTHONPATH": str(ROOT),
            "OTHER_URL": other.url,
        }
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert len((tmp_path / "resent").read_text().splitlines()) > 1000
