"""The command, its folder, and the faults that it fires by itself."""

import asyncio
import itertools
import shutil
import stat
import subprocess
import sys
import time
from itertools import pairwise

import cv2
import numpy as np
import pytest

from labd.sim.faults import KINDS
from labd_drivers.device import DeviceError
from labd_drivers.light import LightState
from labd_drivers.tradfri import TradfriLight
from tests.bench import run_bench, sim_command
from tests.sim.clients import eventually, fresh, pixels, streaming


def refused(folder, **options):
    result = subprocess.run(sim_command(folder, **options), capture_output=True, text=True, timeout=60)
    assert result.returncode != 0
    assert "Traceback" not in result.stderr
    return result.stderr


def test_benches_share_a_machine_but_not_a_folder(bench, tmp_path):
    assert "already running" in refused(bench.folder)
    assert bench.settings.exists()
    with run_bench(tmp_path) as other:
        assert other.table["lights"]["lamp"]["host"] != bench.table["lights"]["lamp"]["host"]


def test_a_copy_of_a_running_benchs_folder_cannot_take_its_address(bench, tmp_path):
    shutil.copyfile(bench.folder / "gateway.json", tmp_path / "gateway.json")
    assert "Address already in use" in " ".join(refused(tmp_path).split())


def test_a_restart_after_a_crash_is_the_same_bench_even_in_a_long_folder(tmp_path):
    folder = tmp_path / ("long" * 40) / "desk"
    with run_bench(folder) as first:
        credentials = (folder / "tradfri.json").read_text()
        first.process.kill()
    with run_bench(folder) as second, streaming(second) as device:
        assert (second.table, second.security_code) == (first.table, first.security_code)
        assert (folder / "tradfri.json").read_text() == credentials
        assert pixels(device.grab()).shape == (180, 320, 3)
    assert second.table["name"] == "desk"
    assert stat.S_IMODE((folder / "tradfri.json").stat().st_mode) == 0o600


def test_a_signal_stops_it_cleanly_in_the_middle_of_things(tmp_path):
    with run_bench(tmp_path) as bench, streaming(bench) as device:
        bench.control.fire("sensor_unplugged", 600)
        bench.process.terminate()
        assert bench.process.wait(20) == 0
        with pytest.raises(OSError):
            device.grab()
    assert not [path for path in tmp_path.iterdir() if path.suffix in (".sock", ".toml") or path.is_symlink()]
    assert [fault.name for fault in bench.truth().faults] == ["sensor_unplugged"]


def test_a_real_rigs_settings_are_never_overwritten(tmp_path):
    (tmp_path / "labd.toml").write_text('name = "real"')
    assert "not written by a virtual bench" in refused(tmp_path)
    assert (tmp_path / "labd.toml").read_text() == 'name = "real"'


def test_bad_options_are_named(tmp_path):
    assert "--speed" in refused(tmp_path, speed=0)
    assert "missing.jpg" in refused(tmp_path, photo=tmp_path / "missing.jpg")


def test_the_cameras_see_the_users_photo(tmp_path):
    photo = np.zeros((300, 200, 3), np.uint8)
    photo[:, :100, 0] = photo[:, 100:, 2] = 200
    cv2.imwrite(str(tmp_path / "flag.png"), photo)
    with run_bench(tmp_path, photo=tmp_path / "flag.png", sensor="none") as bench, streaming(bench) as device:
        image = pixels(fresh(device))
    assert (image[90, 40].argmax(), image[90, 280].argmax()) == (0, 2)
    assert "sensors" not in bench.table


def test_nonsense_from_a_test_is_refused_with_the_choices(bench):
    with pytest.raises(ValueError, match="room_light"):
        bench.control.fire("roomlight")
    with pytest.raises(ValueError, match="ausdom"):
        bench.control.fire("camera_hung", camera="third")
    with pytest.raises(ValueError, match="warm-white"):
        bench.control.set_lamp(50, "white")


@pytest.mark.parametrize(
    ("fault", "lowest", "highest"), [("room_light", 0.2, 2.2), ("shadow", 0.05, 0.3), ("drift", 0.045, 0.1)]
)
def test_faults_of_the_light_change_it_and_put_it_back(bench, fault, lowest, highest):
    before = bench.control.state().lux
    bench.control.fire(fault, 60)
    time.sleep(0.55)
    assert lowest < abs(bench.control.state().lux / before - 1) < highest
    bench.control.fire(fault, 0.1)
    eventually(lambda: not bench.control.state().faults)
    assert bench.control.state().lux == pytest.approx(before, rel=0.005)
    assert bench.truth().faults[-1].end - bench.truth().faults[-1].start >= 0.1


async def test_random_faults_come_one_at_a_time_and_only_with_new_settings(tmp_path):
    with run_bench(tmp_path, speed=100, faults=1, sensor="none") as bench:
        table = bench.table["lights"]["lamp"] | {"timeout_s": 0.2}
        del table["driver"]
        lamp = TradfriLight("lamp", TradfriLight.Settings.model_validate(table, context={"folder": tmp_path}))
        levels = itertools.cycle((30, 60))
        async with asyncio.timeout(60):
            while len(bench.truth().faults) < 12:
                try:
                    await lamp.open()
                    await lamp.set(LightState(next(levels)))
                except DeviceError:
                    pass
                finally:
                    await lamp.close()
    faults, commands = bench.truth().faults, bench.truth().commands
    assert all(first.end <= second.start for first, second in pairwise(faults))
    assert len({fault.name for fault in faults}) >= 4
    assert {KINDS[fault.name].part for fault in faults} <= {"lamp", "room", "gateway"}
    assert commands[0].at < faults[0].start


def test_a_client_imports_nothing_heavy():
    check = "import sys, labd.sim.link, labd.sim.control; assert not {'numpy', 'cv2', 'aiocoap'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
