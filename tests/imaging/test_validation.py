import io
import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, PngImagePlugin

from labd.core.errors import InvalidError
from labd.core.scoring import Source
from labd.imaging import sources
from labd.imaging.reading import read_rgb
from labd.patches.printing_files import Named, read_patch, read_photo
from labd.worker.media import inspect, measure, render
from tests.imaging.clips import number_in, picture, write

PIXELS = picture(0)
WIDE_SAMPLES = np.random.default_rng(0).integers(0, 2**16, (64, 96, 3), np.uint16)


def save_animation(file):
    Image.fromarray(PIXELS).save(file, save_all=True, append_images=[Image.fromarray(picture(1))])


def save_with_thumbnail(file, thumbnail_first, **options):
    pages = [(PIXELS, 0), (PIXELS[::8, ::8], 1)]
    for pixels, subfile_type in pages[:: -1 if thumbnail_first else 1]:
        tifffile.imwrite(file, pixels, subfiletype=subfile_type, append=True, metadata=None, **options)


def save_pq_png(file):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"cICP", bytes([9, 16, 0, 1]))
    Image.fromarray(PIXELS).save(file, pnginfo=chunks)


def save_hlg_avif(file):
    Image.fromarray(PIXELS).save(file)
    file.write_bytes(file.read_bytes().replace(b"nclx\0\1\0\x0d", b"nclx\0\x09\0\x12"))


MISREAD_FILES = {
    "stack.tif": (lambda file: tifffile.imwrite(file, np.stack([PIXELS] * 5)), "has 5 pages"),
    "animation.png": (save_animation, "is an animation"),
    "animation.webp": (save_animation, "is an animation"),
    "animation.gif": (save_animation, "is an animation"),
    "animation.avif": (save_animation, "is an animation"),
    "10-bit.png": (lambda file: cv2.imwrite(file, WIDE_SAMPLES >> 6), "10-bit data"),
    "12-bit.tif": (lambda file: tifffile.imwrite(file, WIDE_SAMPLES[..., 0] >> 4), "12-bit data"),
    "12-bit.jp2": (lambda file: Image.fromarray(WIDE_SAMPLES[..., 0] >> 4).save(file), "12-bit data"),
    "14-bit.tif": (lambda file: cv2.imwrite(file, WIDE_SAMPLES >> 2), "14-bit data"),
    "planar-12-bit.tif": (
        lambda file: tifffile.imwrite(file, WIDE_SAMPLES.T >> 4, photometric="rgb", planarconfig="separate"),
        "12-bit data",
    ),
    "signed.tif": (lambda file: tifffile.imwrite(file, PIXELS[..., 0].view(np.int8)), "signed"),
    "lab.tif": (lambda file: Image.fromarray(PIXELS).convert("LAB").save(file), "CIELAB"),
    "preview.dng": (lambda file: tifffile.imwrite(file, PIXELS, extratags=[(50706, "B", 4, (1, 4, 0, 0))]), "raw"),
    "thumbnail.nef": (lambda file: save_with_thumbnail(file, thumbnail_first=True), "raw"),
    "mosaic.pef": (lambda file: tifffile.imwrite(file, WIDE_SAMPLES[..., 0], photometric="cfa"), "raw"),
    "pq.png": (save_pq_png, "HDR, with the PQ"),
    "hlg.avif": (save_hlg_avif, "HDR, with the HLG"),
}


@pytest.mark.parametrize("name", MISREAD_FILES)
def test_an_image_that_would_be_misread_is_rejected_wherever_it_enters(tmp_path, name):
    save, cause = MISREAD_FILES[name]
    file = tmp_path / name
    save(file)
    assert cause in inspect([file])[0]
    assert cause in measure([Source(file)])[0]
    for read in (read_patch, read_photo):
        with pytest.raises(InvalidError, match=cause):
            read(Named.of(file))


def test_stored_frames_of_rejected_kinds_still_decode(tmp_path):
    tifffile.imwrite(tmp_path / "stack.tif", np.stack([picture(number) for number in range(5)]))
    assert np.array_equal(sources.read(Source(tmp_path / "stack.tif")), PIXELS)
    tifffile.imwrite(tmp_path / "12-bit.tif", np.full((8, 8), 4095, np.uint16))
    assert np.array_equal(sources.read(Source(tmp_path / "12-bit.tif")), np.full((8, 8, 3), 15))
    plain = write(tmp_path / "plain.mp4", [PIXELS])
    tagged = write(tmp_path / "tagged.mp4", [PIXELS], options={"x264-params": "sar=4/3:transfer=smpte2084"})
    assert render(Source(tagged, 0)) == render(Source(plain, 0))


@pytest.mark.parametrize(
    "samples",
    [WIDE_SAMPLES, (WIDE_SAMPLES >> 12) * 257, WIDE_SAMPLES >> 8 << 4, WIDE_SAMPLES * 0],
    ids=["full range", "dark, scaled from 8 bits", "dark, shifted from 12 bits", "black"],
)
def test_samples_that_use_all_16_bits_are_accepted(tmp_path, samples):
    cv2.imwrite(tmp_path / "a.png", samples)
    expected_luma = ((samples >> 8) @ [0.114, 0.587, 0.299]).mean()
    assert inspect([tmp_path / "a.png"])[0]["luma"] == pytest.approx(expected_luma, abs=0.01)


def test_a_preview_after_the_main_image_is_not_a_page(tmp_path):
    save_with_thumbnail(tmp_path / "a.tif", thumbnail_first=False)
    save_animation(tmp_path / "a.mpo")
    assert [result["width"] for result in inspect([tmp_path / "a.tif", tmp_path / "a.mpo"])] == [96, 96]


@pytest.mark.parametrize("extension", ["avif", "gif", "jp2"])
def test_further_formats_are_read_unless_truncated(tmp_path, extension):
    file = tmp_path / f"a.{extension}"
    Image.fromarray(PIXELS).save(file, quality=100, subsampling="4:4:4")
    np.testing.assert_allclose(read_rgb(file), PIXELS, atol=3)
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 3 // 4])
    assert "damaged" in inspect([file])[0]


def test_an_avif_is_rotated_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(PIXELS).save(tmp_path / "a.avif", quality=100, subsampling="4:4:4", exif=exif)
    np.testing.assert_allclose(read_rgb(tmp_path / "a.avif"), np.rot90(PIXELS, -1), atol=3)


@pytest.mark.parametrize("extension", ["mp4", "mkv"])
@pytest.mark.parametrize(
    ("parameters", "cause"),
    [("transfer=smpte2084", "the PQ"), ("transfer=arib-std-b67", "the HLG"), ("sar=4/3", "aspect ratio is 4:3")],
)
def test_a_video_that_a_player_would_transform_is_rejected(tmp_path, extension, parameters, cause):
    file = write(tmp_path / f"a.{extension}", [PIXELS], options={"x264-params": parameters})
    assert cause in inspect([file])[0]


def test_a_nearly_square_pixel_aspect_ratio_is_accepted(tmp_path):
    def set_ratio(stream):
        stream.cctx.sample_aspect_ratio = Fraction(1280, 1281)

    assert inspect([write(tmp_path / "a.mp4", [PIXELS], prepare=set_ratio)])[0]["width"] == 96


@pytest.fixture(scope="module")
def browser_recording(tmp_path_factory):
    """Return a WebM with no duration, whose segment and clusters have unknown sizes, as MediaRecorder writes it."""
    file = tmp_path_factory.mktemp("recording") / "a.webm"
    write(file, map(picture, range(20)), "libvpx", muxing={"live": "1", "cluster_time_limit": "200"})
    header, *clusters = file.read_bytes().split(cluster_id := struct.pack(">I", 0x1F43B675))
    assert len(clusters) > 2
    unknown_size = b"\x01" + b"\xff" * 7
    return header + b"".join(cluster_id + unknown_size + cluster[9 - cluster[0].bit_length() :] for cluster in clusters)


def test_a_browser_recording_is_read_whole(tmp_path, browser_recording):
    file = tmp_path / "a.webm"
    file.write_bytes(browser_recording)
    [result] = inspect([file])
    np.testing.assert_allclose(result["time_s"], np.arange(20) / 25)
    for index in (19, 0, 7):
        assert number_in(sources.read(Source(file, int(result["position"][index])))) == index


def test_a_browser_recording_that_is_cut_inside_any_frame_is_rejected(tmp_path, browser_recording):
    with av.open(io.BytesIO(browser_recording)) as container:
        extents = [(packet.pos, packet.size) for packet in container.demux() if packet.size]
    assert len(extents) == 20
    for offset, size in extents:
        for length in (offset - 1, offset + 1, offset + size):
            (tmp_path / "a.webm").write_bytes(browser_recording[:length])
            assert "truncated" in inspect([tmp_path / "a.webm"])[0]
