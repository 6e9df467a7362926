"""Our driver and the virtual bridge, with a real Mosquitto between them."""

import asyncio
import json
import subprocess
import tomllib
from contextlib import contextmanager

import psutil
import pytest
import trustme
from paho.mqtt import publish, subscribe
from typer.testing import CliRunner

from labd.cli import pair
from labd.cli.main import app
from labd.sim import mosquitto
from labd_drivers.colors import PRESETS
from labd_drivers.device import DeviceError, SetupError
from labd_drivers.light import LightState
from tests.bench import run_bench
from tests.drivers.on_bench import build, opened, shows, until
from tests.lab import free_port

PATIENT = {"timeout_s": 10}
LAMP = "zigbee2mqtt/bench/lamp"


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with run_bench(tmp_path_factory.mktemp("bridge"), hub="zigbee2mqtt", lamps=2, sensor="none", speed=20) as bench:
        bench.host = bench.table["lights"]["lamp"]["host"]
        bench.login = json.loads((bench.folder / "zigbee2mqtt.json").read_text())
        yield bench


@pytest.fixture
async def lamp(bench):
    async with opened(bench, "lights", "lamp", **PATIENT) as lamp:
        yield lamp


def passing_trouble(words):
    return pytest.raises(DeviceError, match=words, check=lambda error: not isinstance(error, SetupError))


async def test_level_and_colour_both_arrive_and_the_state_is_only_a_hope(bench, lamp):
    await lamp.set(LightState(0))
    await lamp.set(LightState(80, PRESETS["blue"]))
    await shows(bench, 80, (0.17, 0.05))
    bench.control.fire("ignored_command")
    await lamp.set(LightState(50))
    state = json.loads(subscribe.simple(LAMP, hostname=bench.host, auth=bench.login).payload)
    assert (state["brightness"], round(bench.control.state().level)) == (127, 80)


async def test_a_bare_client_that_sends_level_and_colour_together_gets_the_wrong_level(bench):
    bench.control.set_lamp(20)
    asked = {"brightness": 254, "color": {"x": 0.41, "y": 0.51}, "transition": 10}
    publish.single(f"{LAMP}/set", json.dumps(asked), hostname=bench.host, auth=bench.login)
    await until(lambda: bench.control.state().color == pytest.approx((0.41, 0.51)))
    assert bench.control.state().level < 90


async def test_an_unpowered_bulb_is_an_error_though_the_last_state_matches(bench, lamp):
    await lamp.set(LightState(50))
    bench.control.fire("unpowered_bulb", 60)
    await lamp.open()
    with passing_trouble('cannot reach "bench/lamp"; check its power'):
        await lamp.set(LightState(50))
    assert not await lamp.reachable()


async def test_a_bridge_that_hangs_is_found_out_though_the_broker_says_online(bench):
    async with opened(bench, "lights", "lamp", timeout_s=2) as lamp:
        bench.control.fire("gateway_lockup", 60)
        with passing_trouble("did not answer"):
            await lamp.open()


async def test_after_a_restart_of_the_bridge_or_its_machine_no_old_command_is_run_again(bench, lamp):
    for words in ("is offline", "cannot be reached"):
        await lamp.set(LightState(30))
        sent = len(bench.truth().commands)
        bench.control.fire("gateway_reboot", 60)
        async with asyncio.timeout(30):
            while words not in str(await asyncio.gather(lamp.open(), return_exceptions=True)):
                await asyncio.sleep(0.05)
            bench.control.heal()
            while isinstance((await asyncio.gather(lamp.open(), return_exceptions=True))[0], DeviceError):
                await asyncio.sleep(0.05)
        assert len(bench.truth().commands) == sent


async def test_wrong_settings_are_told_apart(bench):
    for changes, kind, words in (
        ({"credentials": None}, SetupError, "refuses our login"),
        ({"bulb": "remote"}, SetupError, r'set bulb to one of 0x\w+ \("bench/lamp"\), 0x\w+ \("bench/fill"\)$'),
        ({"base_topic": "other", "timeout_s": 0.3}, DeviceError, 'said nothing under "other"'),
    ):
        with pytest.raises(kind, match=words):
            await build(bench, "lights", "lamp", **PATIENT | changes).open()


async def test_opening_and_closing_leaves_nothing_behind_even_when_cancelled(lamp):
    await lamp.close()
    files = psutil.Process().num_fds()
    for turns in range(0, 20, 2):
        opening = asyncio.create_task(lamp.open())
        await asyncio.sleep(turns / 4000)
        opening.cancel()
        await asyncio.gather(opening, return_exceptions=True)
        await lamp.close()
    await until(lambda: psutil.Process().num_fds() <= files)


@contextmanager
def tls_front(bench, folder):
    """A second broker that speaks TLS, bridged to the bench's."""
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "own.pem")
    lines = [f"user {psutil.Process().username()}", f"listener {port} 127.0.0.1", "allow_anonymous true"]
    lines += ["certfile own.pem", "keyfile own.pem", "connection bench", f"address {bench.host}", "topic # both"]
    lines += [f"remote_{name} {value}" for name, value in bench.login.items()]
    (folder / "front.conf").write_text("\n".join([*lines, ""]))
    with subprocess.Popen([mosquitto.program(), "-c", "front.conf"], cwd=folder, stderr=subprocess.PIPE) as broker:
        try:
            assert any(line.endswith(b" running\n") for line in broker.stderr)
            yield {"host": "127.0.0.1", "port": port, "credentials": None}
        finally:
            broker.terminate()


async def test_tls_needs_a_certificate_that_is_trusted(bench, tmp_path):
    with tls_front(bench, tmp_path) as front:
        with pytest.raises(SetupError, match="not trusted"):
            await build(bench, "lights", "lamp", tls=True, **front, **PATIENT).open()
        async with opened(bench, "lights", "lamp", ca_file=tmp_path / "ca.pem", **front, **PATIENT) as lamp:
            await lamp.set(LightState(40, PRESETS["pink"]))
            await shows(bench, 40, (0.50, 0.28))


async def test_pairing_keeps_a_login_only_if_it_works(bench, tmp_path):
    out = tmp_path / "key.json"
    command = ["zigbee2mqtt", bench.host, "--username", bench.login["username"], "--out", str(out)]
    result = await asyncio.to_thread(CliRunner().invoke, pair.app, command, "wrong\n")
    assert (result.exit_code, list(tmp_path.iterdir())) == (1, [])
    result = await asyncio.to_thread(CliRunner().invoke, pair.app, command, f"{bench.login['password']}\n")
    assert (result.exit_code, out.stat().st_mode & 0o777) == (0, 0o600)
    assert bench.login["password"] not in result.output
    table = tomllib.loads(result.output[result.output.index("[lights") :])["lights"]["lamp"]
    async with opened(bench, "lights", "lamp", **table, **PATIENT) as lamp:
        assert await lamp.reachable()


def test_init_sets_up_a_rig_on_this_hub(bench, tmp_path):
    answers = ["desk", "3", bench.host, "", "", *bench.login.values(), "", "6", ""]
    result = CliRunner().invoke(app, ["init", "--config", str(tmp_path / "labd.toml")], "\n".join([*answers, ""]))
    assert result.exit_code == 0, result.output
    text = (tmp_path / "labd.toml").read_text()
    assert bench.login["password"] not in text
    for key in ("driver", "host", "credentials", "bulb"):
        assert tomllib.loads(text)["lights"]["lamp"][key] == bench.table["lights"]["lamp"][key]


async def test_the_broker_does_not_outlive_a_bench_that_is_killed(bench):
    [broker] = psutil.Process(bench.process.pid).children()
    bench.process.kill()
    await until(lambda: not broker.is_running() or broker.status() == psutil.STATUS_ZOMBIE)
