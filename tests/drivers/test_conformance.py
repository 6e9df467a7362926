"""`labd conform` passes every light driver that labd ships, and fails drivers with the usual mistakes."""

import json
from contextlib import contextmanager, suppress

import pytest
from typer.testing import CliRunner

from labd.cli.main import app
from labd.daemon.config import load
from labd.rig import conformance
from labd.rig.rig import Rig
from labd_drivers import registry
from labd_drivers.colors import HueSaturation
from labd_drivers.device import DeviceError
from labd_drivers.dirigera import DirigeraLight
from labd_drivers.light import LightState
from tests.bench import run_bench
from tests.lab import edit_settings


@contextmanager
def one_camera(folder, hub):
    with run_bench(folder, hub=hub, speed=20) as bench:
        # One late reply among hundreds would be a finding.
        lights = {"lamp": bench.table["lights"]["lamp"] | {"timeout_s": 2.5}}
        edit_settings(
            bench.settings, lights=lights, cameras={"lifecam": bench.table["cameras"]["lifecam"] | {"fps": 60}}
        )
        yield bench


async def examined(bench, checks, driver=None):
    config = load(bench.settings)
    if driver:
        lamp = driver("lamp", config.devices.lights["lamp"].settings)
        config.devices.lights["lamp"] = config.devices.every["lamp"] = lamp
    return [found async for found in conformance.examine(Rig(config.settings, config.devices), "lamp", checks)]


def switch_of(bench):
    async def switch(on):
        bench.control.heal() if on else bench.control.fire("gateway_lockup", 600)

    return switch


@pytest.fixture(scope="module")
def dirigera(tmp_path_factory):
    with one_camera(tmp_path_factory.mktemp("dirigera"), "dirigera") as bench:
        yield bench


@pytest.fixture(params=registry.names("lights"))
def bench(request, tmp_path):
    if request.param == "dirigera":
        yield request.getfixturevalue("dirigera")
        return
    with one_camera(tmp_path, request.param) as bench:
        yield bench


def test_every_shipped_driver_conforms(bench, monkeypatch):
    monkeypatch.setattr("labd.cli.conform._ask_to_switch", switch_of(bench))
    result = CliRunner().invoke(app, ["conform", "--config", str(bench.settings), "--unplug", "--json"])
    assert result.exit_code == 0, result.output
    findings = json.loads(result.stdout)
    assert len(findings) == 11
    assert [found for found in findings if found["verdict"] != "ok"] == []


class SkipsRepeats(DirigeraLight):
    last = None

    async def _send_level(self, step, was_on):
        if step != self.last:
            await super()._send_level(step, was_on)
        self.last = step


class SendsOnePart(DirigeraLight):
    async def set(self, state):
        await super().set(state if state.level is None else LightState(state.level))


class MixesUpHues(DirigeraLight):
    async def _send_color(self, color):
        await super()._send_color(HueSaturation(240 - color.hue, 90) if isinstance(color, HueSaturation) else color)


class RoundsToOff(DirigeraLight):
    async def set(self, state):
        await super().set(LightState(state.level and round(state.level), state.color))


class Clamps(DirigeraLight):
    async def set(self, state):
        await super().set(LightState(state.level and max(0, state.level), state.color))


class Hasty(DirigeraLight):
    async def _patch(self, values):
        await self._api.send("PATCH", self._path, json=[{"attributes": values, "transitionTime": 30000}])


class SwallowsErrors(DirigeraLight):
    async def set(self, state):
        with suppress(DeviceError):
            await super().set(state)


@pytest.mark.parametrize(
    ("driver", "check", "said"),
    [
        (SkipsRepeats, conformance.repeats, "another program"),
        (SendsOnePart, conformance.parts, "level and colour together"),
        (MixesUpHues, conformance.colors, "nothing like hs(0, 90)"),
        (RoundsToOff, conformance.lowest_step, "level 0.001"),
        (Clamps, conformance.refusals, "does not raise ValueError"),
        (Hasty, conformance.timing, "should have been over"),
        (SwallowsErrors, conformance.closing, "does not raise DeviceError"),
    ],
)
async def test_a_mistake_in_a_driver_is_found(dirigera, driver, check, said):
    dirigera.control.set_lamp(0)
    [found] = await examined(dirigera, [check], driver)
    assert found.verdict == "problem"
    assert said in found.message
