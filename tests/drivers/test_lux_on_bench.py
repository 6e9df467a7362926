import os
import signal
import subprocess
import sys
import time

import pytest

from labd_drivers.device import DeviceError, SetupError
from tests.bench import run_bench
from tests.drivers.on_bench import build, first, made_after, opened

KINDS = ["bh1750", "tsl2591", "veml7700", "modbus", "cl200a"]


@pytest.fixture(scope="module")
def bench(request, tmp_path_factory):
    with run_bench(tmp_path_factory.mktemp("lux"), sensor=request.param) as bench:
        yield bench


def on(*kinds):
    return pytest.mark.parametrize("bench", kinds, indirect=True)


async def assert_follows_the_lamp(bench, sensor, levels=(100, 30, 80)):
    for level in levels:
        bench.control.set_lamp(level)
        reading = await made_after(sensor, time.monotonic())
        assert reading.lux == pytest.approx(bench.control.state().lux, rel=0.03, abs=sensor.count_lux)


@on(*KINDS)
async def test_the_first_reading_begun_after_a_change_shows_it(bench):
    async with opened(bench, "sensors", "lux") as sensor:
        assert (await sensor.read(0)).fault is None
        await assert_follows_the_lamp(bench, sensor)


@on(*KINDS)
async def test_an_unplugged_sensor_fails_until_it_is_back(bench):
    async with opened(bench, "sensors", "lux") as sensor:
        bench.control.fire("sensor_unplugged", 60)
        for attempt in (lambda: first(sensor, lambda reading: False), sensor.open):
            with pytest.raises(DeviceError, match=r'sensor "lux".*plugged in'):
                await attempt()
        bench.control.heal()
        await sensor.open()
        await assert_follows_the_lamp(bench, sensor, [60])


@on(*KINDS)
async def test_line_noise_never_becomes_a_wrong_number(bench):
    async with opened(bench, "sensors", "lux") as sensor:
        bench.control.set_lamp(80)
        readings = [await made_after(sensor, time.monotonic())]
        bench.control.fire("sensor_garbage", 0.5)
        over = time.monotonic() + 0.5
        while readings[-1].at < over:
            readings.append(await sensor.read(readings[-1].at))
    true = pytest.approx(bench.control.state().lux, rel=0.03, abs=sensor.count_lux)
    assert [reading for reading in readings if reading.lux is not None and reading.lux != true] == []


@on("bh1750", "modbus", "cl200a")
async def test_silence_is_a_failure(bench):
    quick = {} if bench.table["sensors"]["lux"]["driver"] == "cl200a" else {"timeout_s": 1.5}
    async with opened(bench, "sensors", "lux", **quick) as sensor:
        bench.control.fire("sensor_silent", 60)
        with pytest.raises(DeviceError, match="nothing usable"):
            await made_after(sensor, time.monotonic())


@on("bh1750")
async def test_a_restart_is_a_fault_and_then_readings_go_on(bench):
    async with opened(bench, "sensors", "lux") as sensor:
        bench.control.fire("sensor_reset")
        banner = await first(sensor, lambda reading: reading.fault)
        assert (banner.lux, banner.fault) == (None, "the board restarted")
        await assert_follows_the_lamp(bench, sensor, [60])


@on("bh1750")
async def test_a_labs_own_pattern_is_read_and_a_wrong_one_quotes_the_line(bench):
    own = {"sketch": None, "count_lux": 0.84}
    async with opened(bench, "sensors", "lux", pattern=r"Light: (?P<lux>\S+) lx", **own) as sensor:
        await assert_follows_the_lamp(bench, sensor)
    with pytest.raises(DeviceError, match="last line was 'Light: "):
        await build(bench, "sensors", "lux", pattern=r"(?P<lux>\S+) lx", boot_s=1.5, **own).open()


@on("bh1750")
async def test_a_port_is_not_shared(bench):
    async with opened(bench, "sensors", "lux"):
        with pytest.raises(DeviceError, match="no other program"):
            await build(bench, "sensors", "lux").open()


@on("modbus")
@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"register": 7}, SetupError, 'setting "register"'),
        ({"function": 4}, SetupError, 'setting "function"'),
        ({"address": 2, "timeout_s": 0.9, "period_s": 1}, DeviceError, "no reply at address 2"),
    ],
)
async def test_a_probe_that_is_set_up_wrongly_says_how(bench, changes, error, message):
    with pytest.raises(error, match=message):
        await build(bench, "sensors", "lux", **changes).open()


PAUSED = """
import asyncio, os, signal, sys, time
from labd_drivers.lux.sketch import SketchSensor

async def main():
    settings = SketchSensor.Settings(port=sys.argv[1], sketch="bh1750", integration_s=0.012, timeout_s=60)
    sensor = SketchSensor("lux", settings)
    await sensor.open()
    os.kill(os.getpid(), signal.SIGSTOP)
    changed, reading = float(input()), await sensor.read(0)
    while reading.began < changed:
        reading = await sensor.read(reading.at)
    print(reading.lux)
    await sensor.close()

asyncio.run(main())
"""


@on("bh1750")
def test_lines_that_piled_up_while_the_process_stood_still_do_not_pass_for_new(bench):
    bench.control.set_lamp(100)
    command = [sys.executable, "-c", PAUSED, bench.folder / bench.table["sensors"]["lux"]["port"]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as reader:
        os.waitpid(reader.pid, os.WUNTRACED)
        time.sleep(0.3)
        bench.control.set_lamp(30)
        changed = time.monotonic()
        time.sleep(0.3)
        reader.send_signal(signal.SIGCONT)
        lux, _ = reader.communicate(f"{changed}\n", timeout=30)
    assert float(lux) == pytest.approx(bench.control.state().lux, abs=1)
