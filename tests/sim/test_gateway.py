import asyncio
import gc
import json
import shutil
import subprocess
import warnings
from contextlib import suppress

import aiocoap
import pytest
import pytradfri
from pytradfri.api.aiocoap_api import APIFactory

from labd.sim.truth import nominal
from labd_drivers.colors import PRESETS
from tests.bench import run_bench
from tests.sim.clients import coap, eventually

pytest.importorskip("DTLSSocket", reason="needs labd[tradfri]")


async def record_once_back(bench):
    """A gateway that has rebooted may not be listening yet."""
    async with asyncio.timeout(30):
        while True:
            with suppress(aiocoap.error.NetworkError):
                async with coap(bench) as client:
                    return await client.record()
            await asyncio.sleep(0.05)


def test_libcoap_pairs_and_drives_the_bulb(bench):
    if not shutil.which("coap-client-gnutls"):
        pytest.skip("needs coap-client-gnutls (Debian: libcoap3-bin)")

    def client(identity, key, method, path, body):
        uri = f"coaps://{bench.table['lights']['lamp']['host']}/{path}"
        command = ["coap-client-gnutls", "-B", "10", "-u", identity, "-k", key, "-m", method, "-e", json.dumps(body)]
        return subprocess.run([*command, uri], capture_output=True, text=True, check=True).stdout

    key = json.loads(client("Client_identity", bench.security_code, "post", "15011/9063", {"9090": "libcoap"}))["9091"]
    client("libcoap", key, "put", "15001/65537", {"3311": [{"5851": 127}]})
    eventually(lambda: bench.control.state().level == 50)


@pytest.fixture
def no_collection():
    """aiocoap holds a DTLS session weakly, and pytradfri does not hold it at all."""
    gc.disable()
    yield
    with warnings.catch_warnings(action="ignore"):
        gc.collect()
    gc.enable()


async def test_pytradfri_pairs_and_drives_the_bulb(bench, monkeypatch, no_collection):
    monkeypatch.setenv("AIOCOAP_CLIENT_TRANSPORT", "tinydtls")
    api = await APIFactory.init(bench.table["lights"]["lamp"]["host"], psk_id="pytradfri")
    try:
        await api.generate_psk(bench.security_code)
        gateway = pytradfri.Gateway()
        assert (await api.request(gateway.get_gateway_info(), timeout=10)).firmware_version
        devices = await api.request(await api.request(gateway.get_devices(), timeout=10), timeout=10)
        assert [device.has_light_control for device in devices] == [False, True, True]
        await api.request(devices[1].light_control.set_hex_color("a9d62b"), timeout=10)
    finally:
        await api.shutdown()
    eventually(lambda: bench.control.state().color == pytest.approx((0.41, 0.51)))


async def test_an_identity_gets_one_key_and_the_code_opens_nothing_else(bench):
    async with coap(bench, "Client_identity", bench.security_code) as client:
        first, second = [await client.send("POST", "15011/9063", {"9090": "twice"}) for _ in range(2)]
        assert (first.code, second.code, second.payload) == (aiocoap.CREATED, aiocoap.BAD_REQUEST, b"")
        for method, path in (("GET", "15001"), ("POST", "15011/9030")):
            assert (await client.send(method, path)).code == aiocoap.UNAUTHORIZED


async def test_a_wrong_key_gets_no_answer(bench):
    async with coap(bench, key="0123456789abcdef") as client:
        with pytest.raises((aiocoap.error.Error, TimeoutError)):
            await client.send("GET", "15001", timeout_s=1)


async def test_bad_requests_are_refused_without_a_body(bench):
    async with coap(bench) as client:
        for path, body, code in (
            ("15001/70000", {"3311": [{"5850": 1}]}, aiocoap.NOT_FOUND),
            ("15001/65537", {"3311": [{"5851": "high"}]}, aiocoap.BAD_REQUEST),
            ("15001/65537", [1], aiocoap.BAD_REQUEST),
        ):
            reply = await client.send("PUT", path, body)
            assert (reply.code, reply.payload) == (code, b"")


async def test_a_setpoint_gives_its_nominal_light_after_a_latency(bench):
    async with coap(bench) as client:
        await client.set({"5851": 127})
        state = await client.set({"5706": "6c83ba"})
    lux, xy = nominal(50, PRESETS["light-blue"])
    assert state.lux == pytest.approx(lux, rel=0.005)
    assert state.xy == pytest.approx(xy, abs=0.001)
    assert all(0.01 <= command.arrival - command.at <= 0.04 for command in bench.truth().commands)


async def test_the_second_lamp_adds_its_light(bench):
    alone = bench.control.state().lux
    async with coap(bench) as client:
        assert (await client.set({"5851": 160}, bulb=65538)).lux == pytest.approx(2 * alone - 0.4, rel=0.01)
        assert (await client.set({"5850": 0}, bulb=65538)).lux == pytest.approx(alone, rel=0.01)


async def test_an_observer_hears_of_a_change(bench):
    async with coap(bench) as client:
        watching = client.request("GET", "15001/65537", observe=0)
        client.first = await watching.response
        notices = aiter(watching.observation)
        await client.set({"5851": 77})
        notice = await asyncio.wait_for(anext(notices), 10)
        watching.observation.cancel()
    assert json.loads(notice.payload)["3311"][0]["5851"] == 77


async def test_an_ignored_command_is_acknowledged_and_recorded(bench):
    bench.control.fire("ignored_command")
    async with coap(bench) as client:
        assert (await client.set({"5851": 254})).level == pytest.approx(63, abs=0.1)
        assert (await client.record())["3311"][0]["5851"] == 254
        assert (await client.set({"5851": 254})).level == 100


async def test_a_wrong_colour_waits_for_a_colour_command(bench):
    bench.control.fire("wrong_color")
    async with coap(bench) as client:
        assert (await client.set({"5851": 200})).faults == ["wrong_color"]
        assert (await client.set({"5706": "dc4b31"})).color != pytest.approx((0.66, 0.32), abs=0.03)
        assert (await client.set({"5706": "dc4b31"})).color == pytest.approx((0.66, 0.32))


async def test_an_unpowered_bulb_is_reachable_until_a_command_fails_and_returns_at_full(bench):
    bench.control.fire("unpowered_bulb", 60)
    async with coap(bench) as client:
        assert (await client.record())["9019"] == 1
        assert (await client.set({"5851": 99})).lux == pytest.approx(0.4)
        await asyncio.sleep(0.3)
        assert (await client.record())["9019"] == 0
        bench.control.heal()
        assert (await client.record())["9019"] == 1
    assert bench.control.state().level == 100


async def test_a_reboot_drops_the_session_and_keeps_the_key(bench):
    async with coap(bench) as client:
        assert (await client.send("POST", "15011/9030")).code == aiocoap.CREATED
        eventually(lambda: not bench.control.state().faults)
        with pytest.raises((TimeoutError, aiocoap.error.Error)):
            await client.send("GET", "15001", timeout_s=0.5)
    assert (await record_once_back(bench))["9003"] == 65537


@pytest.mark.parametrize("fault", ["gateway_lockup", "gateway_reboot", "lost_datagram"])
async def test_a_gateway_in_trouble_is_silent(bench, fault):
    async with coap(bench) as client:
        await client.record()
        bench.control.fire(fault, 60)
        with pytest.raises((TimeoutError, aiocoap.error.NetworkError)):
            await client.send("GET", "15001", timeout_s=0.3)
    bench.control.heal()
    assert (await record_once_back(bench))["9003"] == 65537


async def test_a_burst_brings_junk_then_nothing_but_a_paced_client_is_served(tmp_path):
    with run_bench(tmp_path, speed=2) as bench:
        async with coap(bench) as client:
            for _ in range(30):
                assert (await client.record())["9003"] == 65537
                await asyncio.sleep(client.lamp["gap_s"])
            bodies = []
            with pytest.raises(TimeoutError):
                for _ in range(500):
                    bodies.append((await client.send("GET", "15001", timeout_s=1)).payload)
        assert list(dict.fromkeys(bodies)) == [b"[65536,65537]", b'{"r":"06"}', b""]
