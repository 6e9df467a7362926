import asyncio
import gc
import itertools
import json
import logging
import os
import sys
import tomllib

import pytest
from typer.testing import CliRunner

from labd.cli import pair
from labd_drivers.colors import PRESETS, Kelvin
from labd_drivers.device import DeviceError, SetupError
from labd_drivers.light import LightState
from tests.bench import run_bench
from tests.drivers.on_bench import build, opened, shows, until

PATIENT = {"timeout_s": 10}


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    pytest.importorskip("DTLSSocket", reason="needs labd[tradfri]")
    with run_bench(tmp_path_factory.mktemp("gateway"), lamps=2, sensor="none") as bench:
        yield bench


@pytest.fixture
async def lamp(bench):
    async with opened(bench, "lights", "lamp", **PATIENT) as lamp:
        yield lamp


async def test_level_and_colour_both_arrive_from_off_and_from_on(bench, lamp):
    await lamp.set(LightState(level=0))
    await until(lambda: bench.control.state().level == 0)
    await lamp.set(LightState(80, PRESETS["blue"]))
    await shows(bench, 80, (0.17, 0.05))
    await asyncio.sleep(lamp.settings.fade_s)
    await lamp.set(LightState(20, Kelvin(2856)))
    await shows(bench, 20, (0.4476, 0.4074))
    await asyncio.sleep(lamp.settings.fade_s)
    assert [command.outcome for command in bench.truth().commands[-5:]] == ["obeyed"] * 5


async def test_two_lights_share_one_pace_and_outlive_each_other(bench, lamp):
    other = next(name for name in bench.table["lights"] if name != "lamp")
    async with opened(bench, "lights", other, **PATIENT) as fill:
        await asyncio.gather(*(light.set(LightState(level)) for level in range(30, 50) for light in (lamp, fill)))
    sent = bench.truth().commands[-40:]
    assert {command.lamp for command in sent} == {"lamp", other}
    assert min(b.at - a.at for a, b in itertools.pairwise(sent)) >= lamp.settings.gap_s
    assert await lamp.reachable()


async def test_the_session_survives_garbage_collection_and_no_key_is_logged(bench, caplog):
    caplog.set_level(logging.DEBUG)
    async with opened(bench, "lights", "lamp", **PATIENT) as lamp:
        gc.collect()
        await lamp.set(LightState(50))
    assert caplog.text.count("No DTLS connection active") == 1
    assert json.loads(lamp.settings.credentials.read_text())["psk"] not in caplog.text


async def test_a_bulb_is_found_by_name_and_doubt_lists_the_lights(bench, lamp):
    info = await lamp.open()
    assert "CWS" in info.model
    async with opened(bench, "lights", "lamp", bulb=info.details["name"], **PATIENT) as named:
        assert (await named.open()).details["id"] == lamp.settings.bulb
    for bulb in (None, 65536, 99):
        with pytest.raises(SetupError, match=f"set bulb to one of {lamp.settings.bulb} "):
            await build(bench, "lights", "lamp", bulb=bulb, **PATIENT).open()


async def test_an_unpowered_bulb_turns_unreachable_after_a_command(bench, lamp):
    bench.control.fire("unpowered_bulb", 60)
    assert await lamp.reachable()
    await lamp.set(LightState(50))
    await asyncio.sleep(0.4)
    assert not await lamp.reachable()


async def test_a_lost_datagram_is_sent_again(bench, lamp):
    bench.control.fire("lost_datagram")
    await lamp.set(LightState(100))
    assert bench.truth().commands[-1].body["5851"] == 254


@pytest.mark.parametrize("fault", ["gateway_reboot", "gateway_lockup"])
async def test_a_silent_gateway_fails_in_time_and_works_again_afterwards(bench, fault):
    async with opened(bench, "lights", "lamp", timeout_s=1.5) as lamp:
        bench.control.fire(fault, 60)
        with pytest.raises(DeviceError, match=r'light "lamp".*(did not answer|cannot be reached)') as caught:
            await lamp.set(LightState(50))
        assert not isinstance(caught.value, SetupError)
        bench.control.heal()
        async with asyncio.timeout(30):  # After a reboot it may not be listening yet.
            while await asyncio.gather(lamp.reachable(), return_exceptions=True) != [True]:
                await asyncio.sleep(0.05)


async def test_a_cancelled_command_does_not_land_later(bench, lamp):
    bench.control.fire("lost_datagram")
    setting = asyncio.create_task(lamp.set(LightState(1)))
    await until(lambda: not bench.control.state().faults)
    setting.cancel()
    before = len(bench.truth().commands)
    await lamp.set(LightState(100))
    assert [command.body["5851"] for command in bench.truth().commands[before:]] == [254]


async def test_a_wrong_key_says_to_pair_again(bench, tmp_path):
    (tmp_path / "key").write_text(json.dumps({"identity": "stranger", "psk": "0123456789abcdef"}))
    with pytest.raises(SetupError, match="pair again"):
        await build(bench, "lights", "lamp", credentials=tmp_path / "key", **PATIENT).open()


def pair_command(bench, out, *arguments, **options):
    host = bench.table["lights"]["lamp"]["host"]
    return CliRunner().invoke(pair.app, ["tradfri", host, "--out", str(out), *arguments], **options)


async def test_pairing_saves_a_private_key_and_prints_settings_that_work(bench, tmp_path):
    out = tmp_path / "key.json"
    result = await asyncio.to_thread(pair_command, bench, out, input=bench.security_code + "\n")
    assert result.exit_code == 0, result.output
    assert list(tmp_path.iterdir()) == [out]
    assert out.stat().st_mode & 0o777 == 0o600
    assert bench.security_code not in result.output + out.read_text()
    assert json.loads(out.read_text())["psk"] not in result.output
    table = tomllib.loads(result.output[result.output.index("[lights") :])["lights"]["lamp"]
    async with opened(bench, "lights", "lamp", **table, **PATIENT) as lamp:
        assert await lamp.reachable()


@pytest.mark.parametrize("code", ["0123456789abcdef", "short"])
def test_a_wrong_security_code_leaves_the_old_key(bench, tmp_path, code):
    out = tmp_path / "key.json"
    out.write_text("old")
    result = pair_command(bench, out, "--code", code)
    assert result.exit_code == 1
    assert "security code" in result.output
    assert (list(tmp_path.iterdir()), out.read_text()) == ([out], "old")


async def test_the_junk_from_an_overloaded_gateway_is_an_error(tmp_path):
    with run_bench(tmp_path, speed=0.1, sensor="none") as slow:
        async with opened(slow, "lights", "lamp", gap_s=0, **PATIENT) as lamp:
            with pytest.raises(DeviceError, match="garbled reply to PUT"):
                for _ in range(200):
                    await lamp.set(LightState(50))


async def test_without_dtlssocket_only_plain_coap_works(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['DTLSSocket'] = None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setitem(sys.modules, "DTLSSocket", None)
    with run_bench(tmp_path / "plain", sensor="none") as plain:
        async with opened(plain, "lights", "lamp", **PATIENT) as lamp:
            await lamp.set(LightState(40, PRESETS["lime"]))
            await shows(plain, 40, (0.41, 0.51))
        with pytest.raises(SetupError, match="pip install DTLSSocket"):
            await build(plain, "lights", "lamp", dtls=True).open()
    with pytest.raises(DeviceError, match="cannot be reached"):
        await lamp.open()
