import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from labd_drivers.uvc.camera import UvcCamera
from labd_drivers.uvc.controls import targets
from labd_drivers.uvc.exposure import Exposures
from labd_drivers.uvc.seam import Control, Mode
from labd_drivers.uvc.settings import UvcSettings
from labd_drivers.uvc.stream import looks_whole
from labd_drivers.uvc.v4l2 import yuyv_to_bgr


def lifecam(**settings):
    return UvcCamera("cam", UvcSettings(device="unused", model="LifeCam HD-3000", **settings))


@pytest.mark.parametrize(("fps", "longest"), [(30, 31200), (15, 62500), (7.5, 125000)])
def test_exposure_stays_within_a_frame(fps, longest):
    assert lifecam(fps=fps).exposures_us()[-1] == longest
    with pytest.raises(ValueError, match=f"longer than a frame at {fps} fps; use {longest}$"):
        lifecam(fps=fps).check(2 * longest + 100)


def test_a_lifecam_exposure_between_its_stops_is_refused_in_the_settings():
    with pytest.raises(ValidationError, match="LifeCam HD-3000; use 7800 or 15600"):
        lifecam(exposure_us=15000)


@given(st.integers(0, 50), st.integers(1, 7), st.integers(60, 5000), st.floats(5, 120))
def test_every_exposure_offered_for_a_search_is_one_that_the_camera_has(minimum, step, maximum, fps):
    stops = Exposures(fps, False, Control("", minimum, maximum, step, 0)).stops_us()
    assert stops
    assert stops == sorted(set(stops))
    assert all(us / 100 in range(minimum, maximum + 1, step) and 0 < us <= 1e6 / fps for us in stops)


OFFERED = {
    0x009A0902: Control("exposure_time_absolute", 5, 20000, 1, 156),
    0x009A0901: Control("auto_exposure", 0, 3, 1, 3),
    0x0098091A: Control("white_balance_temperature", 2800, 10000, 1, 4500),
    0x0098090C: Control("white_balance_automatic", 0, 1, 1, 1),
    0x00980918: Control("power_line_frequency", 0, 2, 1, 2),
    0x00980900: Control("brightness", 30, 255, 1, 133),
}


def test_automatic_modes_go_off_before_their_values_are_written():
    values = targets(OFFERED, UvcSettings(device="unused", power_line_hz=50, white_balance_k=3000), 7800)
    assert list(values.items())[:2] == [(0x009A0901, 1), (0x0098090C, 0)]
    assert dict(list(values.items())[2:]) == {0x00980918: 1, 0x00980900: 133, 0x0098091A: 3000, 0x009A0902: 78}


@pytest.mark.parametrize(
    ("setting", "message"), [({"gain": 0}, "no gain control"), ({"white_balance_k": 2000}, "use 2800 to 10000")]
)
def test_a_setting_that_the_camera_cannot_follow_is_not_ignored(setting, message):
    with pytest.raises(ValueError, match=message):
        targets(OFFERED, UvcSettings(device="unused", **setting), 7800)


@pytest.mark.parametrize(
    ("data", "whole"),
    [(b"\xff\xd8..\xff\xd9", True), (b"\xff\xd8..\xff\xd9\0\0", True), (b"\xff\xd8..", False), (b"", False)],
)
def test_a_jpeg_needs_both_its_markers(data, whole):
    assert looks_whole(data, Mode(16, 16, 30, "jpeg")) is whole


def test_padding_at_the_end_of_a_row_is_not_picture():
    white, black, padding = bytes([235, 128] * 2), bytes([16, 128] * 2), bytes([99] * 4)
    assert yuyv_to_bgr(white + padding + black + padding, 2, 2) == bytes([255] * 6 + [0] * 6)
