"""From an empty folder to a first sweep."""

import subprocess
import sys
import tomllib

import pytest

from tests.bench import run_bench
from tests.lab import edit_settings, serve, until


def test_init_doctor_calibrate_and_a_first_sweep(tmp_path, with_yolo):
    pytest.importorskip("DTLSSocket", reason="needs labd[tradfri]")
    settings = tmp_path / "rig" / "labd.toml"
    with run_bench(tmp_path / "bench", speed=10, small=False) as bench:
        table = bench.table
        answers = ["desk", "1", table["lights"]["lamp"]["host"], bench.security_code, "", "1", bench.folder / "lux"]
        answers += [table["cameras"]["lifecam"]["device"], ""]
        command = [sys.executable, "-m", "labd", "init", "--config", settings]
        typed = "".join(f"{answer}\n" for answer in answers)
        done = subprocess.run(command, input=typed, capture_output=True, text=True, start_new_session=True, timeout=200)
        assert done.returncode == 0, done.stdout + done.stderr
        assert bench.security_code not in settings.read_text()
        # Only to keep the test short: this bench is ten times as quick as the settings assume.
        made = tomllib.loads(settings.read_text())
        for group, name, keys in (
            ("lights", "lamp", ("latency_s", "fade_s", "switch_on_s", "gap_s")),
            ("sensors", "lux", ("period_s", "integration_s")),
        ):
            made[group][name] |= {key: table[group][name][key] for key in keys}
        edit_settings(settings, **made, min_free_gb=0.01)

        with serve(settings, **with_yolo) as served:
            for _ in range(5):  # It warns, rightly, when a busy machine drops frames.
                faulted = [found for found in served.cli_json("doctor") if found["verdict"] != "ok"]
                if len(faulted) == 1:
                    break
            assert [found["subject"] for found in faulted] == ["calibration"], faulted
            assert "camera needs 15600 µs." in served.cli("calibrate", "--color", "warm-white").stdout
            run = served.cli_json("run", settings.parent / "first-sweep.yaml", "--wait")
            assert (run["rig"], run["simulated"], run["progress"]["steps_ok"]) == ("desk", True, 9)


def test_the_doctor_names_every_broken_device_at_once(shared_bench):
    def problems(*faults):
        # A camera that is still open from the last time may have one more frame to give.
        until(lambda: all(device.state != "open" for device in shared_bench.lab.rig().devices))
        for fault in faults:
            shared_bench.bench.control.fire(fault, seconds=600)
        found = shared_bench.http.post("/v1/rigs/bench/doctor").json()
        shared_bench.bench.control.heal()
        return {each["subject"]: each["message"] for each in found if each["verdict"] == "problem"}

    assert problems() == {}
    assert problems("camera_unplugged", "sensor_unplugged").keys() == {"lifecam", "lux"}
    assert "check its power" in problems("unpowered_bulb")["lamp"]
