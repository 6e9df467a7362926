import errno
import shutil
import signal
import time
from contextlib import closing
from itertools import pairwise

import cv2
import numpy as np
import pytest

from labd.core.scoring import Folders
from labd.sim.link import SimVideoDevice
from labd_drivers.uvc.seam import Mode
from tests.bench import run_bench
from tests.detectors.reference import identify, scorings_of, unpack
from tests.sim import clients
from tests.sim.clients import AUTO_EXPOSURE, EXPOSURE, address, fresh, lock, logged, pixels, streaming

LEVEL_15_LUX, LEVEL_61_LUX = 64, 96


def under(bench, device, level, color="warm-white", after_s=0.15):
    bench.control.set_lamp(level, color)
    fresh(device, after_s / 2)  # The automatic modes learn only from frames, and a busy machine may drop many.
    return pixels(fresh(device, after_s / 2))


def clipped(image):
    return (image.max(axis=2) >= 250).mean()


def refusal(call, *arguments):
    with pytest.raises(OSError) as caught:
        call(*arguments)
    return caught.value.errno


@pytest.mark.parametrize("name", ["lifecam", "ausdom"])
def test_15_lux_looks_natural_and_61_clips(bench, name):
    with streaming(bench, name) as device:
        natural = under(bench, device, LEVEL_15_LUX)
        assert bench.control.state().lux == pytest.approx(15, abs=1)
        bright = under(bench, device, LEVEL_61_LUX)
        assert bench.control.state().lux == pytest.approx(61, abs=2)
    assert 90 < natural.mean() < 140
    assert clipped(natural) < 0.02
    assert clipped(bright) > 0.3


def test_half_the_exposure_needs_twice_the_light(bench):
    with streaming(bench) as device:
        first = under(bench, device, 50, "cold-sky")
        device.set(EXPOSURE, 20)
        halved = under(bench, device, 50, "cold-sky")
        made_up = under(bench, device, 50 + 40 / 2.54, "cold-sky")
    assert halved.mean() < 0.8 * first.mean()
    assert made_up.mean() == pytest.approx(first.mean(), rel=0.025)


def test_the_lamp_is_on_the_left_and_the_room_light_on_the_right(bench):
    with streaming(bench) as device:
        ratio = under(bench, device, 30, "cold-sky") / under(bench, device, 0).clip(1)
    assert np.median(ratio[:, :100]) > 1.15 * np.median(ratio[:, -100:])


def test_coloured_light_leaks_into_the_other_channels(bench):
    with streaming(bench) as device:
        dark, red = (under(bench, device, level, "saturated-red").mean(axis=(0, 1)) for level in (0, 60))
    assert red[2] > 1.5 * red[1]
    assert (red > 1.5 * dark).all()


def test_automatic_modes_cancel_the_lamp_until_they_are_locked(bench):
    def looks(device):
        settings = ((50, "warm-white"), (80, "cool-daylight"))
        return [under(bench, device, *setting, after_s=0.6).mean(axis=(0, 1)) for setting in settings]

    with streaming(bench, locked=False) as device:
        device.set(clients.AUTO_WHITE, 1)
        assert np.divide(*looks(device)) == pytest.approx([1, 1, 1], abs=0.04)
        assert logged(bench, fresh(device)).auto
        lock(device, 39)
        assert np.divide(*looks(device))[0] < 0.5
        assert not logged(bench, fresh(device)).auto


def test_after_a_pause_four_frames_show_the_old_light(bench):
    with streaming(bench) as device:
        before = under(bench, device, 30).mean()
        time.sleep(0.2)
        bench.control.set_lamp(80)
        time.sleep(0.2)
        buffers = [device.grab() for _ in range(5)]
    assert [pixels(buffer).mean() > 2 * before for buffer in buffers] == [False] * 4 + [True]
    assert [logged(bench, buffer).lux > 20 for buffer in buffers] == [False] * 4 + [True]


def test_a_stalled_bench_still_shows_the_light_of_each_stamp(tmp_path):
    with run_bench(tmp_path, speed=1) as bench, streaming(bench) as device:
        fresh(device, 0.3)
        bench.control.fire("drift", 60)
        buffers = [fresh(device)]
        for _ in range(3):
            bench.process.send_signal(signal.SIGSTOP)
            time.sleep(0.3)
            bench.process.send_signal(signal.SIGCONT)
            buffers += [device.grab() for _ in range(6)]
        lux = [logged(bench, buffer).lux for buffer in buffers]
    # The drift is a straight line for five seconds.
    assert abs(np.corrcoef([buffer.stamp for buffer in buffers], lux)[0, 1]) > 0.999
    assert np.corrcoef([pixels(buffer).mean() for buffer in buffers], lux)[0, 1] > 0.98


def test_controls_are_refused_as_a_lifecam_refuses_them(bench):
    with closing(SimVideoDevice(address(bench))) as device:
        info = device.info()
        assert (info.model, info.details["usb_id"], info.simulated) == ("Microsoft LifeCam HD-3000", "045e:0779", True)
        device.set(AUTO_EXPOSURE, 3)
        assert refusal(device.set, EXPOSURE, 39) == errno.EACCES
        assert refusal(device.set, AUTO_EXPOSURE, 0) == errno.EINVAL
        assert refusal(device.get, clients.GAIN) == errno.EINVAL
        assert clients.GAIN not in device.controls()


def test_an_unusable_exposure_overexposes_a_lifecam(bench):
    with streaming(bench) as device:
        device.set(EXPOSURE, 38)
        assert clipped(pixels(fresh(device))) > 0.5


def test_gain_and_focus_act(bench):
    with streaming(bench, "ausdom") as device:
        plain = pixels(fresh(device))
        device.set(clients.AUTO_FOCUS, 0)
        device.set(clients.FOCUS, 255)
        assert cv2.Laplacian(pixels(fresh(device)), -1).var() < cv2.Laplacian(plain, -1).var() / 2
        device.set(clients.GAIN, 30)
        assert pixels(fresh(device)).mean() > 1.2 * plain.mean()


@pytest.mark.parametrize(("name", "needs_mode_change"), [("lifecam", False), ("ausdom", True)])
def test_exposure_is_forgotten_at_stream_start_though_it_reads_back(bench, name, needs_mode_change):
    with closing(SimVideoDevice(address(bench, name))) as device:
        lock(device, 39)
        device.start(Mode(320, 180, 120, "jpeg"))
        assert device.get(AUTO_EXPOSURE) == 1
        assert logged(bench, fresh(device)).auto
        device.set(AUTO_EXPOSURE, 1)
        assert logged(bench, fresh(device)).auto == needs_mode_change


def test_a_camera_streams_to_one_client(bench):
    with streaming(bench), closing(SimVideoDevice(address(bench))) as second:
        assert refusal(second.start, Mode(320, 180, 120, "jpeg")) == errno.EBUSY


def test_only_the_lifecam_leaves_out_huffman_tables(bench):
    for name, has_tables in (("lifecam", False), ("ausdom", True)):
        with streaming(bench, name) as device:
            assert (b"\xff\xc4" in device.grab().data.partition(b"\xff\xda")[0]) == has_tables


@pytest.mark.parametrize(("variant", "mode_read"), [("reported", 3), ("hidden", 1)])
def test_a_lost_lock_lasts_until_the_controls_are_written(bench, variant, mode_read):
    with streaming(bench) as device:
        bench.control.fire("exposure_lock_lost", variant=variant)
        assert under(bench, device, 30, after_s=0.5).mean() > 90
        assert device.get(AUTO_EXPOSURE) == mode_read
        lock(device, 39)
        assert under(bench, device, 30).mean() < 70
        assert bench.control.state().faults == []


def test_frozen_frames_have_new_stamps_and_are_logged_with_their_old_light(bench):
    with streaming(bench) as device:
        original = fresh(device)
        bench.control.fire("frozen_frames", 60)
        bench.control.set_lamp(100)
        frozen = fresh(device)
    assert frozen.data == original.data
    assert frozen.stamp > original.stamp
    assert logged(bench, frozen).frozen
    assert logged(bench, frozen).lux < 20


@pytest.mark.parametrize(
    ("variant", "flagged", "ends_well"),
    [("flagged", True, True), ("cut_off", False, False), ("missing_data", False, True)],
)
def test_damaged_frames_are_logged_whether_or_not_they_show_it(bench, variant, flagged, ends_well):
    with streaming(bench) as device:
        whole = fresh(device)
        bench.control.fire("damaged_frames", 60, variant=variant)
        damaged = min((device.grab() for _ in range(30)), key=lambda buffer: len(buffer.data))
    assert logged(bench, damaged).damaged
    assert not logged(bench, whole).damaged
    assert (damaged.damaged, damaged.data.endswith(b"\xff\xd9")) == (flagged, ends_well)
    if ends_well:
        assert np.abs(pixels(damaged) - pixels(whole)).mean() > 3


def test_a_nudge_shifts_one_camera_for_good(bench):
    with streaming(bench, "ausdom") as nudged, streaming(bench) as other:
        before = fresh(nudged), fresh(other)
        bench.control.fire("camera_nudged", camera="ausdom")
        bench.control.heal()
        after = fresh(nudged), fresh(other)
    shifts = [
        np.hypot(*cv2.phaseCorrelate(pixels(a)[..., 1], pixels(b)[..., 1])[0])
        for a, b in zip(before, after, strict=True)
    ]
    assert 0.004 < shifts[0] / 480 < 0.022
    assert shifts[1] < 0.2
    assert [logged(bench, b).view - logged(bench, a).view for a, b in zip(before, after, strict=True)] == [1, 0]


def test_a_moved_object_and_each_card_change_part_of_the_picture(bench):
    with streaming(bench) as device:
        buffers = [fresh(device)]
        bench.control.fire("object_moved")
        buffers.append(fresh(device))
        for name in ("local-7cm", "global-7cm", None):
            bench.control.place(name)
            buffers.append(fresh(device))
    changed = [(np.abs(pixels(a) - pixels(b)).max(axis=2) > 25).mean() for a, b in pairwise(buffers)]
    assert all(0.01 < share < 0.25 for share in changed)
    truths = [logged(bench, buffer) for buffer in buffers]
    assert [truth.placed for truth in truths] == [None, None, "local-7cm", "global-7cm", None]
    assert [truth.view - truths[0].view for truth in truths] == [0, 1, 1, 1, 1]


def test_a_replug_kills_the_handle_and_restores_the_defaults(bench):
    with streaming(bench) as device:
        bench.control.fire("camera_unplugged", 60)
        assert refusal(SimVideoDevice, address(bench)) == errno.ENODEV
        bench.control.heal()
        assert refusal(device.grab) == errno.ENODEV
    with streaming(bench, locked=False) as device:
        assert (device.get(AUTO_EXPOSURE), device.get(EXPOSURE)) == (3, 156)


def test_a_hung_camera_times_out_and_recovers(bench):
    with streaming(bench) as device:
        bench.control.fire("camera_hung", 60)
        with pytest.raises(TimeoutError):
            device.grab()
        bench.control.heal()
        assert logged(bench, fresh(device)).lux > 10


def test_full_size_frames_never_repeat_and_follow_a_small_step(tmp_path):
    with run_bench(tmp_path, small=False) as bench, streaming(bench) as device:
        before = pixels(fresh(device, 0.3))
        buffers = [device.grab() for _ in range(40)]
        after = under(bench, device, 63.4)
        assert device.start(Mode(1280, 720, 30, "bgr")).fps == 10
        assert len(device.grab().data) == 1280 * 720 * 3
    assert len({buffer.data for buffer in buffers}) == 40
    assert min(np.diff([buffer.stamp for buffer in buffers])) == pytest.approx(1 / 30)
    for first, second in pairwise(map(pixels, buffers[:6])):
        noise_by_row = (first - second).reshape(45, -1).std(axis=1)
        assert 0.3 < noise_by_row.min() < noise_by_row.max() < 4
    # One step of the dimmer is 1.7 % of the light, and so about half of that in the picture.
    assert 1.005 < after.mean() / before.mean() < 1.012


def test_yolo_finds_the_objects_in_the_scene(tmp_path, shared_data, kept):
    shutil.copyfile(shared_data / "models/yolo11n.pt", tmp_path / "yolo11n.pt")
    folders, frame = Folders(tmp_path, kept / "detectors"), tmp_path / "frame.png"
    labels = identify("yolo11n", folders).labels
    for small in (False, True):
        with run_bench(tmp_path / "bench", small=small) as bench:
            for name in bench.table["cameras"]:
                with streaming(bench, name) as device:
                    cv2.imwrite(frame, pixels(fresh(device, 0.3)).astype(np.uint8))
                [found] = scorings_of("yolo11n", folders, [frame], floor=0.25)
                assert {labels[int(number)] for number in unpack(found)[:, 5]} >= {"person", "cat", "cup"}
