import subprocess
import sys
import tomllib

import pytest

from labd.sim import hubs
from labd.sim.options import BenchError
from labd_drivers import registry
from labd_drivers.device import SetupError
from labd_drivers.discover import Candidate, lasting_names
from tests.conftest import ROOT


def test_a_driver_in_another_package_is_found_beside_ours(tmp_path, monkeypatch):
    (tmp_path / "mylab_meter.py").write_text("class Meter: ...")
    about = tmp_path / "mylab-1.dist-info"
    about.mkdir()
    (about / "METADATA").write_text("Name: mylab\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[labd.sensors]\nmine = mylab_meter:Meter\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert registry.names("sensors") == ["cl200a", "mine", "modbus", "serial"]
    assert registry.driver("sensors", "mine").__name__ == "Meter"
    with pytest.raises(KeyError):
        registry.driver("lights", "mine")


def test_the_interfaces_load_nothing_heavy():
    names = ", ".join(f"labd_drivers.{name}" for name in ("camera", "light", "sensor", "uvc.seam", "registry"))
    code = f"import sys, {names}, labd.cli.pair; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"cv2", "aiocoap", "numpy"} & set(loaded)


HUB_MODULES = {
    "tradfri": {"aiocoap", "pytradfri", "labd_drivers.tradfri", "labd.sim.gateway"},
    "dirigera": {"trustme", "labd_drivers.dirigera", "labd.sim.dirigera"},
    "zigbee2mqtt": {"paho", "labd_drivers.zigbee2mqtt", "labd.sim.zigbee2mqtt"},
}


def test_a_hubs_code_and_libraries_are_loaded_only_once_it_is_used(tmp_path):
    """One process takes up one hub after another, as a daemon and as a bench."""
    script = """if True:
        import importlib, pathlib, sys
        import labd.cli.main, labd.serve, labd.sim.bench
        from labd.daemon.config import load
        from labd.sim.hubs import CLASSES
        print(*sys.modules)
        for hub in sys.argv[1:]:
            pathlib.Path("labd.toml").write_text(f'name = "a"\\n[lights.lamp]\\ndriver = "{hub}"\\nhost = "127.0.0.1"')
            load(pathlib.Path("labd.toml"))
            importlib.import_module(f"labd.sim.{CLASSES[hub].split(':')[0]}")
            print(*sys.modules)
    """
    order = ["zigbee2mqtt", "dirigera", "tradfri"]
    lines = subprocess.check_output([sys.executable, "-c", script, *order], cwd=tmp_path, text=True).splitlines()
    every = set().union(*HUB_MODULES.values(), {"dirigera"})
    for used in range(len(order) + 1):
        assert set(lines[used].split()) & every == set().union(*map(HUB_MODULES.get, order[:used]))


def test_the_new_hubs_libraries_are_extras():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for extra, package in (("dirigera", "trustme"), ("zigbee2mqtt", "paho-mqtt")):
        assert package in " ".join(project["optional-dependencies"][extra])
        assert package not in " ".join(project["dependencies"])


async def test_a_missing_extra_is_named(monkeypatch):
    for name in ("paho.mqtt", "paho.mqtt.client", "trustme"):
        monkeypatch.setitem(sys.modules, name, None)
    for name in ("labd.sim.dirigera", "labd.sim.https", "labd.sim.zigbee2mqtt"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    light = registry.driver("lights", "zigbee2mqtt")
    with pytest.raises(SetupError, match=r"labd\[zigbee2mqtt\]; run `pip install paho-mqtt`"):
        await light("lamp", light.Settings(host="127.0.0.1")).open()
    for hub in ("dirigera", "zigbee2mqtt"):
        with pytest.raises(BenchError, match=rf"needs the extra labd\[{hub}\]"):
            hubs.build(hub, None)


def test_twins_are_named_by_socket_and_others_by_identity(tmp_path):
    nodes = [Candidate(tmp_path / f"video{n}", model) for n, model in enumerate(["twin", "twin", "single", "bare"])]
    links = {"by-id/twin": 1, "by-id/single": 2, "by-path/left": 0, "by-path/right": 1, "by-path/back": 2}
    for name, number in links.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).symlink_to(f"../video{number}")
    named = [str(found.path.relative_to(tmp_path)) for found in lasting_names(nodes, tmp_path)]
    assert named == ["by-path/left", "by-path/right", "by-id/single", "video3"]
