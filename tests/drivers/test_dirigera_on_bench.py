"""The virtual hub under the `dirigera` package, which was written against real ones; then our driver on it."""

import asyncio
import json
import logging
import time
import tomllib

import pytest
import requests
from dirigera import Hub
from dirigera.hub import auth
from typer.testing import CliRunner

from labd.cli import pair
from labd.cli.main import app
from labd_drivers.colors import PRESETS, Kelvin
from labd_drivers.device import DeviceError, SetupError
from labd_drivers.dirigera import pairing
from labd_drivers.light import LightState
from tests.bench import run_bench
from tests.drivers.on_bench import build, opened, shows

PATIENT = {"timeout_s": 10}
pytestmark = pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with run_bench(tmp_path_factory.mktemp("hub"), hub="dirigera", lamps=2, sensor="none", speed=20) as bench:
        bench.host = bench.table["lights"]["lamp"]["host"]
        bench.key = json.loads((bench.folder / "dirigera.json").read_text())
        yield bench


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def pressing(bench, monkeypatch):
    """A person who presses the button when told to."""
    echo = pair.typer.echo

    def obey(words, **options):
        echo(words, **options)
        if words.startswith("Press the action button"):
            (bench.folder / "button").touch()

    monkeypatch.setattr(pair.typer, "echo", obey)


def test_the_dirigera_package_pairs_only_with_the_button_and_its_own_verifier(bench):
    verifier = auth.random_code(auth.ALPHABET, auth.CODE_LENGTH)
    code = auth.send_challenge(bench.host, verifier)
    with pytest.raises(requests.HTTPError, match="403"):
        auth.get_token(bench.host, code, verifier)
    (bench.folder / "button").touch()
    with pytest.raises(requests.HTTPError, match="400"):
        auth.get_token(bench.host, code, verifier[::-1])
    hub = Hub(auth.get_token(bench.host, code, verifier), bench.host)
    assert [light.attributes.custom_name for light in hub.get_lights()] == ["lamp", "fill"]
    with pytest.raises(ValueError, match="not found"):
        hub.get_light_by_id("none")
    with pytest.raises(requests.HTTPError, match="401"):
        Hub("made-up", bench.host).get_lights()


async def test_the_dirigera_package_drives_the_bulb_and_meets_the_hubs_vices(bench):
    hub = Hub(bench.key["token"], bench.host)
    lamp = hub.get_light_by_name("lamp")
    lamp.set_light_level(50)
    await shows(bench, 50, (0.4599, 0.4106))
    lamp.set_light_color(120, 1)
    await shows(bench, 50, (0.30, 0.60))
    await asyncio.sleep(0.05)
    hub.patch(f"/devices/{lamp.id}", [{"attributes": {"colorTemperature": 2856, "lightLevel": 90}}])
    await shows(bench, 50, (0.4476, 0.4074))
    await asyncio.sleep(0.05)
    lamp.set_light(False)
    lamp.set_light_level(10)
    lamp.set_light(True)
    await asyncio.sleep(0.15)
    await shows(bench, 50, (0.4476, 0.4074))
    assert lamp.reload().attributes.light_level == 50
    hub.get_light_by_name("fill").set_color_temperature(3000)  # Its bounds are in mireds.


async def test_level_and_colour_both_arrive_from_off_and_no_token_is_logged(bench, caplog):
    caplog.set_level(logging.DEBUG)
    async with opened(bench, "lights", "lamp", bulb="lamp", **PATIENT) as lamp:
        for level, color, xy in ((80, PRESETS["lime"], (0.41, 0.51)), (1, Kelvin(2856), (0.4476, 0.4074))):
            await lamp.set(LightState(0))
            await lamp.set(LightState(level, color))
            await shows(bench, level, xy)
            await asyncio.sleep(lamp.settings.fade_s)
    assert bench.key["token"] not in caplog.text


async def test_an_unpowered_bulb_turns_unreachable_after_a_command(bench):
    async with opened(bench, "lights", "lamp", **PATIENT) as lamp:
        bench.control.fire("unpowered_bulb", 60)
        assert await lamp.reachable()
        await lamp.set(LightState(50))
        await asyncio.sleep(0.2)
        assert not await lamp.reachable()


async def test_a_hub_that_hangs_fails_in_time(bench):
    async with opened(bench, "lights", "lamp", timeout_s=2) as lamp:
        bench.control.fire("gateway_lockup", 60)
        with pytest.raises(DeviceError, match="did not answer in 2 s"):
            await lamp.set(LightState(50))


@pytest.mark.parametrize(
    ("change", "said"),
    [({"token": "made-up"}, "refuses our token"), ({"fingerprint": "0" * 64}, "another certificate")],
)
async def test_a_wrong_token_or_certificate_says_to_pair_again(bench, tmp_path, change, said):
    (tmp_path / "key").write_text(json.dumps(bench.key | change))
    with pytest.raises(SetupError, match=f"{said}.*pair again"):
        await build(bench, "lights", "lamp", credentials=tmp_path / "key", **PATIENT).open()


async def test_no_request_goes_to_a_hub_with_another_certificate(bench, tmp_path):
    (tmp_path / "key").write_text(json.dumps(bench.key | {"fingerprint": "0" * 64}))
    bench.control.fire("lost_datagram")  # The first request that the hub reads uses this up.
    with pytest.raises(SetupError):
        await build(bench, "lights", "lamp", credentials=tmp_path / "key", **PATIENT).open()
    assert bench.control.state().faults == ["lost_datagram"]
    async with opened(bench, "lights", "lamp", **PATIENT):
        assert bench.control.state().faults == []


async def test_pairing_pins_the_certificate_and_prints_settings_that_work(bench, tmp_path, pressing):
    out = tmp_path / "key.json"
    result = await asyncio.to_thread(CliRunner().invoke, pair.app, ["dirigera", bench.host, "--out", str(out)])
    assert result.exit_code == 0, result.output
    saved = json.loads(out.read_text())
    assert (out.stat().st_mode & 0o777, saved["fingerprint"]) == (0o600, bench.key["fingerprint"])
    assert saved["token"] not in result.output
    table = tomllib.loads(result.output[result.output.index("[lights") :])["lights"]["lamp"]
    async with opened(bench, "lights", "lamp", **table, **PATIENT) as lamp:
        assert await lamp.reachable()


async def test_with_no_press_pairing_gives_up_and_leaves_the_old_key(bench, tmp_path):
    (out := tmp_path / "key.json").write_text("old")
    settings, began = build(bench, "lights", "lamp", credentials=out, **PATIENT).settings, time.monotonic()
    with pytest.raises(SetupError, match="no press of its action button"):
        await pairing.pair(settings, lambda: None, wait_s=0.9)
    assert time.monotonic() - began > 0.9
    assert (list(tmp_path.iterdir()), out.read_text()) == ([out], "old")


def test_init_sets_up_a_rig_on_this_hub(bench, tmp_path, pressing):
    answers = ["desk", "2", "https://hub", "2", bench.host, "2", "6", ""]
    result = CliRunner().invoke(app, ["init", "--config", str(tmp_path / "labd.toml")], "\n".join([*answers, ""]))
    assert result.exit_code == 0, result.output
    assert "with no port" in result.output
    written = tomllib.loads((tmp_path / "labd.toml").read_text())["lights"]["lamp"]
    assert written == {key: bench.table["lights"]["fill"][key] for key in ("driver", "host", "credentials", "bulb")}
