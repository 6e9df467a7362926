"""The UVC driver against the Linux kernel's own V4L2 test device."""

import json
import re
from pathlib import Path

import pytest

from tests.drivers import qemu


@pytest.fixture(scope="module")
def saw(kept, tmp_path_factory):
    if missing := qemu.missing():
        pytest.skip(f"needs {', '.join(missing)} (Debian: qemu-system-x86 busybox-static cpio kmod)")
    script = Path(__file__).with_name("vivid_guest.py")
    console = qemu.run_python(qemu.kernel(kept), tmp_path_factory.mktemp("qemu"), script)
    found = {key: value for line in re.findall(r"^SAW (.*)", console, re.M) for key, value in json.loads(line).items()}
    assert "controls_unplugged" in found, console
    return found


def test_the_kernel_understands_our_queries(saw):
    assert saw["brightness_range"] == {"name": "Brightness", "minimum": 0, "maximum": 255, "step": 1, "default": 128}
    assert (saw["info"]["model"], saw["info"]["simulated"]) == ("vivid", True)


def test_colour_bars_come_out_in_bgr_order(saw):
    white, yellow, cyan, green = [1, 1, 1], [0, 1, 1], [1, 1, 0], [0, 1, 0]
    magenta, red, blue, black = [1, 0, 1], [0, 0, 1], [1, 0, 0], [0, 0, 0]
    for pixel, bar in zip(saw["bars"], (white, yellow, cyan, green, magenta, red, blue, black), strict=True):
        assert pixel == pytest.approx([0.75 * 255 * on for on in bar], abs=5)


def test_opening_undoes_what_another_program_left(saw):
    assert saw["locked"] == {
        "auto_gain": 0,
        "brightness": 128,
        "contrast": 128,
        "saturation": 128,
        "hue": 0,
        "gain": 77,
    }


def test_a_disturbed_control_is_seen_and_locking_restores_the_picture(saw):
    assert saw["disturbed"]["brightness"] == 20
    assert saw["white_once_locked"] == saw["bars"][0]


def test_the_kernel_queues_stale_frames_but_the_driver_does_not(saw):
    assert saw["age_without_reader_s"] > 1
    assert max(saw["white_once_dimmed"]) < 100


def test_a_flagged_buffer_is_delivered_as_damaged(saw):
    assert not any(saw["damaged_before"])
    assert sum(saw["damaged_after"]) == 1


def test_the_metadata_node_is_not_listed_as_a_camera(saw):
    assert saw["cameras"] == [["/dev/video0", "vivid"]]


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("no_exposure", "SetupError: .*exposure cannot be locked"),
        ("other_size", "SetupError: .*nearest is 320×180"),
        ("no_jpeg", "SetupError: .*does not offer 320×180 jpeg"),
        ("metadata_node", "SetupError: .*not a capture node"),
        ("busy", "DeviceError: .*close the other program"),
        ("unplugged", "DeviceError: .*No such device"),
        ("controls_unplugged", "DeviceError: .*plugged in"),
    ],
)
def test_failures_are_explained(saw, case, message):
    assert re.match(message, saw[case])
