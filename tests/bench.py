"""Runs `labd sim` for a test."""

import subprocess
import sys
import time
import tomllib
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from labd.sim import mosquitto
from labd.sim.control import Control
from labd.sim.truth import read_truth


@dataclass
class Bench:
    folder: Path
    settings: Path
    table: dict
    control: Control
    security_code: str
    process: subprocess.Popen

    def truth(self):
        return read_truth(self.folder)


def sim_command(folder, **options):
    """Keywords are the command's options: `sensor_period=1` is `--sensor-period 1`."""
    command = [sys.executable, "-m", "labd", "sim", str(folder)]
    for name, value in options.items():
        if value is not None and value is not False:
            command += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return command


@contextmanager
def run_bench(folder, speed=10, small=True, **options):
    """What the bench prints goes to `sim.log` in its folder. A traceback there fails the test."""
    if options.get("hub") == "zigbee2mqtt" and not mosquitto.program():
        pytest.skip("needs an MQTT broker (Debian: mosquitto)")
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    settings, output = folder / "labd.toml", folder / "sim.log"
    with output.open("wb") as sink:
        process = subprocess.Popen(sim_command(folder, speed=speed, small=small, **options), stdout=sink, stderr=sink)
    try:
        deadline = time.monotonic() + 90
        # A bench that was killed leaves its labd.toml behind, so the file alone does not show that this one is ready.
        while "Ready." not in output.read_text():
            assert process.poll() is None, f"the bench exited:\n{output.read_text()}"
            assert time.monotonic() < deadline, f"the bench did not start:\n{output.read_text()}"
            time.sleep(0.02)
        control = Control(folder)
        yield Bench(folder, settings, tomllib.loads(settings.read_text()), control, control.security_code, process)
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()
            process.wait()
    assert "Traceback" not in output.read_text(), output.read_text()
