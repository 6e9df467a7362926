import io
import socket
from concurrent.futures import ThreadPoolExecutor

import av
import cv2
import numpy as np
import psutil
import pytest
from PIL import Image

from labd.core.scoring import Source
from labd.imaging import sources, video
from labd.imaging.reading import UnreadableError
from labd.worker.media import inspect, render
from tests.imaging.clips import number_in, picture, write

FRAMES = 420
OPEN_GOP = {"x264-params": "open-gop=1:keyint=30:scenecut=0:bframes=3:b-adapt=0"}
KINDS = {
    "h264.mp4": {"muxing": {"movflags": "faststart"}},
    "open-gop.mov": {"options": OPEN_GOP},
    "open-gop.mkv": {"options": OPEN_GOP},
    "refresh.mp4": {"options": {"x264-params": "intra-refresh=1:keyint=30"}},
    "fragments.mp4": {"options": {"g": "40"}, "muxing": {"movflags": "frag_keyframe+empty_moov"}},
    "hevc.mp4": {"codec": "libx265", "options": {"preset": "ultrafast", "x265-params": "keyint=30:log-level=none"}},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"deadline": "realtime", "cpu-used": "8", "g": "50"}},
    "mjpeg.avi": {"codec": "mjpeg"},
    "mpeg4.avi": {"codec": "mpeg4"},
    "reordered.avi": {"options": OPEN_GOP},
}


@pytest.fixture(scope="module", params=KINDS)
def clip(request, tmp_path_factory):
    """Stored as the daemon stores it: with no extension."""
    file = tmp_path_factory.mktemp("clip") / request.param
    return write(file, map(picture, range(FRAMES)), **KINDS[request.param]).rename(file.with_name("stored"))


def pixels_at(file, positions):
    return [read() for read in sources.in_order(Source(file, int(position)) for position in positions)]


def shown(source):
    return np.asarray(Image.open(io.BytesIO(render(source))))


def test_every_frame_is_the_one_named_in_whatever_order_it_is_asked_for(clip):
    (found,) = inspect([clip])
    np.testing.assert_allclose(found["time_s"], np.arange(FRAMES) / 25)
    in_order = pixels_at(clip, found["position"])
    assert list(map(number_in, in_order)) == list(range(FRAMES))
    jumps = [*range(FRAMES - 1, 0, -29), 0, 300, 300, *np.random.default_rng(0).integers(0, FRAMES, 15)]
    for index, pixels in zip(jumps, pixels_at(clip, found["position"][jumps]), strict=True):
        assert np.array_equal(pixels, in_order[index]), index
    for index in (0, 29, 268, 269, 270, 271, FRAMES - 1):
        assert np.array_equal(shown(Source(clip, int(found["position"][index]))), in_order[index]), index


@pytest.mark.parametrize("share", [0.002, 0.3, 0.6, 0.93])
def test_a_truncated_video_is_an_error_and_not_a_shorter_one(clip, tmp_path, share):
    content = clip.read_bytes()
    (tmp_path / "cut").write_bytes(content[: int(len(content) * share)])
    (reason,) = inspect([tmp_path / "cut"])
    assert "truncated" in reason or "damaged" in reason


def test_a_hole_in_a_video_is_an_error(clip, tmp_path):
    content = bytearray(clip.read_bytes())
    start, length = len(content) // 2, len(content) // 10
    content[start : start + length] = bytes(length)
    (tmp_path / "holed").write_bytes(content)
    (reason,) = inspect([tmp_path / "holed"])
    assert "truncated" in reason or "damaged" in reason


def test_batches_that_overtake_each_other_decode_each_frame_once(tmp_path, monkeypatch):
    file = write(tmp_path / "a.mp4", map(picture, range(640)))
    batches = inspect([file])[0]["position"].reshape(5, 2, 64)
    opened, real = [], av.open
    monkeypatch.setattr(video.av, "open", lambda *names, **options: opened.append(names) or real(*names, **options))
    numbers = []
    with ThreadPoolExecutor(2) as threads:
        for pair in batches:
            later, earlier = threads.map(lambda positions: pixels_at(file, positions), pair[::-1])
            numbers += map(number_in, earlier + later)
    assert (numbers, len(opened)) == (list(range(640)), 1)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_times_are_true_when_the_frame_rate_varies(tmp_path, name):
    times_ms = 500 + np.cumsum(np.random.default_rng(0).integers(10, 200, 60))
    (found,) = inspect([write(tmp_path / name, map(picture, range(60)), times_ms=times_ms)])
    np.testing.assert_allclose(found["time_s"], (times_ms - times_ms[0]) / 1000)
    assert number_in(shown(Source(tmp_path / name, int(found["position"][41])))) == 41


def test_frames_that_a_recorder_dropped_leave_a_gap_in_time(tmp_path):
    times_ms = np.array([0, 40, 80, 200, 240])
    (found,) = inspect([write(tmp_path / "a.avi", map(picture, range(5)), "mjpeg", times_ms)])
    np.testing.assert_allclose(found["time_s"], times_ms / 1000)
    assert list(map(number_in, pixels_at(tmp_path / "a.avi", found["position"][::-1]))) == [4, 3, 2, 1, 0]


def test_frames_that_a_phones_trim_hid_are_left_out(tmp_path):
    (found,) = inspect([write(tmp_path / "a.mp4", map(picture, range(40)), times_ms=np.arange(-5, 35) * 40)])
    assert list(map(number_in, pixels_at(tmp_path / "a.mp4", found["position"]))) == list(range(5, 40))


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_phones_rotation_is_applied(tmp_path, degrees, mirrored):
    plain = shown(Source(write(tmp_path / "plain.mp4", [picture(5)]), 0))
    file = write(tmp_path / "a.mp4", [picture(5)], prepare=lambda s: s.set_display_rotation(degrees, hflip=mirrored))
    upright = np.rot90(plain, degrees // 90)[:, :: -1 if mirrored else 1]
    assert np.array_equal(shown(Source(file, 0)), upright)
    (found,) = inspect([file], width=32)
    assert (found["source_height"], found["source_width"], found["width"]) == (*upright.shape[:2], 32)
    assert shown(Source(file, 0, 32)).shape[:2] == (found["height"], 32)


def test_colours_follow_the_matrix_that_the_video_names(tmp_path):
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("libx264", width=16, height=16, options={"colorspace": "bt709", "qp": "0"})
        planes = np.repeat(np.array([63, 102, 240], np.uint8), [256, 64, 64])  # Pure red in BT.709.
        container.mux(stream.encode(av.VideoFrame.from_ndarray(planes.reshape(24, 16), format="yuv420p")))
        container.mux(stream.encode())
    np.testing.assert_allclose(shown(Source(tmp_path / "a.mp4", 0))[8, 8], [255, 0, 0], atol=2)
    (found,) = inspect([tmp_path / "a.mp4"])
    assert (found["luma"][0], found["clipped"][0]) == (pytest.approx(76.2, abs=1.5), 1)


def test_a_real_video_reads_as_in_opencv(shared_data):
    file = shared_data / "camouflage/one-by-one-person-detection.mp4"
    (found,) = inspect([file])
    assert len(found["position"]) == 1394
    capture = cv2.VideoCapture(file)
    capture.set(cv2.CAP_PROP_POS_FRAMES, 700)
    expected = capture.read()[1][..., ::-1]
    capture.release()
    assert abs(shown(Source(file, int(found["position"][700]))).astype(int) - expected).mean() < 0.5


def test_a_timestamp_that_no_frame_has_is_an_error_and_not_its_neighbour(tmp_path):
    file = write(tmp_path / "a.mp4", map(picture, range(9)))
    for position in (-1, 1, 10**9):
        with pytest.raises(UnreadableError, match=f"no frame with the timestamp {position}"):
            render(Source(file, position))


def test_a_file_that_points_to_others_is_not_followed(tmp_path):
    write(tmp_path / "a.mp4", map(picture, range(9)))
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        (tmp_path / "list.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}\n#EXT-X-ENDLIST")
        (tmp_path / "list.ffconcat").write_text("ffconcat version 1.0\nfile a.mp4\n")
        for file in tmp_path.glob("list.*"):
            assert "nor an MP4" in inspect([file])[0]
            with pytest.raises(UnreadableError, match="not an MP4"):
                render(Source(file, 0))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_photo_in_mp4s_container_is_not_taken_for_a_video(tmp_path):
    Image.fromarray(picture(0)).save(tmp_path / "a.avif")
    assert "position" not in inspect([tmp_path / "a.avif"])[0]
    (tmp_path / "a.heic").write_bytes((tmp_path / "a.avif").read_bytes().replace(b"avif", b"heic"))
    assert inspect([tmp_path / "a.heic"])[0].startswith("not a JPEG")


def test_a_resized_picture_averages_areas_and_is_measured_as_it_is_seen(tmp_path):
    Image.fromarray(np.tile(np.array([255, 0, 0], np.uint8), (6, 4))).save(tmp_path / "a.png")
    assert np.array_equal(shown(Source(tmp_path / "a.png", width=4)), np.full((2, 4, 3), 85))
    sizes = {"width": 4, "height": 2, "source_width": 12, "source_height": 6}
    assert inspect([tmp_path / "a.png"], 4) == [sizes | {"luma": pytest.approx(85), "clipped": 0}]
    assert "over the limit" in inspect([tmp_path / "a.png"], 10**6)[0]


def test_memory_does_not_grow_with_the_length_of_a_video(tmp_path):
    flat = (np.full((240, 320, 3), index % 256, np.uint8) for index in range(3000))
    file = write(tmp_path / "a.mp4", flat, options={"preset": "ultrafast"})
    batches, sizes = inspect([file])[0]["position"].reshape(60, 50), []
    for positions in batches:
        pixels_at(file, positions[::2])  # The frames between are never asked for.
        sizes.append(psutil.Process().memory_info().rss)
    # Keeping the unasked frames alone would take 140 MB.
    assert max(sizes[10:]) - sizes[10] < 30e6
