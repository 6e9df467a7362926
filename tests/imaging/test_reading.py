import io
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from labd.figures import boxes
from labd.imaging.reading import UnreadableError, read_rgb
from labd.worker.media import inspect

NOISE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)


def encode(pixels, kind, **options):
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, kind, **options)
    return stream.getvalue()


@pytest.fixture
def store(tmp_path):
    def write(content):
        file = tmp_path / str(len(list(tmp_path.iterdir())))
        file.write_bytes(content)
        return file

    return write


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "BMP", "WEBP"])
def test_lossless_files_read_back_exactly_in_rgb_order(store, kind):
    assert np.array_equal(read_rgb(store(encode(NOISE, kind, lossless=True))), NOISE)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_phones_rotation_is_applied(store, kind, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    content = encode(NOISE, kind, exif=exif, lossless=True)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
    assert upright.shape[:2] == ((64, 48) if orientation > 4 else (48, 64))
    np.testing.assert_allclose(read_rgb(store(content)), upright, atol=2)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_grey_and_16_bit_become_8_bit_rgb(store, kind):
    grey = NOISE[..., 0]
    assert np.array_equal(read_rgb(store(encode(grey, kind))), np.dstack([grey] * 3))
    assert np.array_equal(read_rgb(store(encode(grey * np.uint16(257), kind))), np.dstack([grey] * 3))


@pytest.mark.parametrize(("kind", "gain"), [("PNG", 1), ("WEBP", 1), ("TIFF", 128 / 255)])
def test_alpha_is_dropped_except_that_a_tiff_is_laid_on_black(store, kind, gain):
    content = encode(np.dstack([NOISE, np.full((48, 64), 128, np.uint8)]), kind, lossless=True)
    np.testing.assert_allclose(read_rgb(store(content)), NOISE * gain, atol=0.5)


def test_a_jpeg_without_huffman_tables_reads_like_one_with_them(store):
    whole = stripped = encode(NOISE, "JPEG")
    while (start := stripped.find(b"\xff\xc4")) >= 0:
        stripped = stripped[:start] + stripped[start + 2 + int.from_bytes(stripped[start + 2 : start + 4]) :]
    assert len(stripped) < len(whole)
    assert np.array_equal(read_rgb(store(stripped)), read_rgb(store(whole)))


def test_a_webcams_own_frame_reads_as_in_pillow(shared_data):
    file = shared_data / "userfiles/mjpeg_without_huffman_table.jpg"
    with Image.open(file) as image:
        np.testing.assert_allclose(read_rgb(file), np.asarray(image), atol=2)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "BMP", "WEBP"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.97])
def test_a_truncated_file_is_an_error_and_not_a_half_grey_picture(store, kind, share):
    content = encode(NOISE, kind)
    with pytest.raises(UnreadableError, match="damaged"):
        read_rgb(store(content[: int(len(content) * share)]))


def test_too_many_pixels_are_refused_from_the_header_alone(store):
    content = encode(NOISE, "PNG")
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + content[24:29]
    with pytest.raises(UnreadableError, match="20000 × 20000 is over the limit of 120 megapixels"):
        read_rgb(store(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]))


def test_samples_with_no_known_range_are_refused(store):
    with pytest.raises(UnreadableError, match="floating-point"):
        read_rgb(store(encode(NOISE[..., 0].astype(np.float32), "TIFF")))


def test_inspect_measures_each_file_or_says_why_not(store, tmp_path):
    pixels = np.array([[[255, 0, 0], [0, 254, 0], [253, 253, 253], [0, 0, 100]]], np.uint8)
    junk, picture, folder = inspect([store(b"text"), store(encode(pixels, "PNG")), tmp_path])
    luma = (76.245 + 149.098 + 253 + 11.4) / 4
    sizes = {"width": 4, "height": 1, "source_width": 4, "source_height": 1}
    assert picture == sizes | {"luma": pytest.approx(luma), "clipped": 0.5}
    assert junk.startswith("not a JPEG")
    assert folder == "the file cannot be read: Is a directory"


def test_boxes_are_drawn_on_a_rotated_avif_as_the_detector_saw_it():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (40, 20)).save(buffer := io.BytesIO(), "AVIF", exif=exif)
    assert boxes.picture(buffer.getvalue()).size == (20, 40)
