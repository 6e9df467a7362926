import errno
import time

import pytest

from labd.sim.link import SimVideoDevice
from labd_drivers.device import DeviceError, SetupError
from labd_drivers.uvc.seam import Buffer
from tests.bench import run_bench
from tests.drivers.on_bench import build, first, made_after, opened


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with run_bench(tmp_path_factory.mktemp("cameras"), sensor="none") as bench:
        yield bench


@pytest.fixture
async def camera(bench):
    async with opened(bench, "cameras", "lifecam") as camera:
        yield camera


def truth_of(bench, frame):
    [truth] = [logged for logged in bench.truth().frames if logged.stamp == frame.at]
    return truth


@pytest.mark.parametrize("name", ["lifecam", "ausdom"])
async def test_no_frame_from_before_the_lock_is_delivered(bench, name):
    async with opened(bench, "cameras", name) as camera:
        truth = truth_of(bench, await camera.read(0))
        assert (truth.auto, truth.exposure_us) == (False, 3900)
        locked = {"auto_exposure": 1, "auto_white_balance": 0, "white_balance_k": 4500, "exposure_us": 3900}
        assert (await camera.controls()).items() >= locked.items()


async def test_the_first_trusted_frame_has_the_new_exposure(bench, camera):
    for exposure_us in (7800, 500, 3900):
        trusted = await camera.lock(exposure_us)
        assert trusted - time.monotonic() < 5 / camera.settings.fps
        assert truth_of(bench, await made_after(camera, trusted)).exposure_us == exposure_us


async def test_the_first_frame_begun_after_a_change_shows_it(bench, camera):
    for level in (100, 20, 70):
        time.sleep(0.1)  # Longer than the device's queue lasts, with the event loop blocked.
        bench.control.set_lamp(level)
        frame = await made_after(camera, time.monotonic())
        assert truth_of(bench, frame).lux == pytest.approx(bench.control.state().lux, rel=0.01)


async def test_a_lifecam_is_recognised_without_a_hint(bench):
    camera = build(bench, "cameras", "lifecam", exposure_us=3000, model=None)
    with pytest.raises(SetupError, match="LifeCam HD-3000; use 2000 or 3900"):
        await camera.open()
    async with opened(bench, "cameras", "ausdom", exposure_us=3000, gain=10, focus=35) as other:
        assert (await other.controls()).items() >= {
            "exposure_us": 3000,
            "gain": 10,
            "focus": 35,
            "auto_focus": 0,
        }.items()


@pytest.mark.parametrize(("variant", "reported"), [("reported", 3), ("hidden", 1)])
async def test_locking_again_mends_a_lost_lock(bench, camera, variant, reported):
    bench.control.fire("exposure_lock_lost", variant=variant)
    assert (await camera.controls())["auto_exposure"] == reported
    assert not truth_of(bench, await made_after(camera, await camera.lock(3900))).auto


@pytest.mark.parametrize("variant", ["flagged", "cut_off"])
async def test_damaged_frames_are_delivered_and_marked(bench, camera, variant):
    bench.control.fire("damaged_frames", 60, variant=variant)
    frames = [await first(camera, lambda frame: frame.damaged)]
    for _ in range(20):
        frames.append(await camera.read(frames[-1].at))
    damaged = {logged.stamp for logged in bench.truth().frames if logged.damaged}
    assert [frame.damaged for frame in frames] == [frame.at in damaged for frame in frames]


@pytest.mark.parametrize(("fault", "message"), [("camera_unplugged", "plugged in"), ("camera_hung", "nothing usable")])
async def test_a_dead_camera_fails_and_is_locked_again_once_back(bench, fault, message):
    async with opened(bench, "cameras", "lifecam", timeout_s=1.5) as camera:
        bench.control.fire(fault, 60)
        with pytest.raises(DeviceError, match=f'camera "lifecam".*{message}'):
            await first(camera, lambda frame: False)
        await camera.close()
        bench.control.heal()
        await camera.open()
        assert not truth_of(bench, await camera.read(0)).auto


async def test_a_repeated_timestamp_is_a_failure(camera, monkeypatch):
    frame = await camera.read(0)
    monkeypatch.setattr(SimVideoDevice, "grab", lambda device: Buffer(frame.data, frame.at))
    with pytest.raises(DeviceError, match="times repeat"):
        await first(camera, lambda frame: False)


async def test_an_exposure_that_does_not_read_back_is_refused(camera, monkeypatch):
    monkeypatch.setattr(SimVideoDevice, "set", lambda device, control, value: None)
    with pytest.raises(SetupError, match="exposure_us reads 3900, not 7800"):
        await camera.lock(7800)


async def test_a_full_usb_bus_is_not_called_a_full_disk(bench, monkeypatch):
    def start(device, mode):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(SimVideoDevice, "start", start)
    with pytest.raises(SetupError, match="no bandwidth"):
        await build(bench, "cameras", "lifecam").open()


async def test_raw_pixels_can_be_had(bench):
    async with opened(bench, "cameras", "lifecam", format="bgr") as camera:
        frame = await camera.read(0)
    assert (frame.format, frame.damaged, len(frame.data)) == ("bgr", False, 320 * 180 * 3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"fps": 100}, "nearest is 320×180 jpeg at 120 fps"), ({"focus": 1}, "no focus"), ({"device": "no:x"}, '"no:"')],
)
async def test_settings_that_the_camera_cannot_follow_are_refused(bench, changes, message):
    with pytest.raises(SetupError, match=message):
        await build(bench, "cameras", "lifecam", **changes).open()
