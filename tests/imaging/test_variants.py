"""Pictures as cameras, scanners and editors save them."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from labd.figures.boxes import picture
from labd.imaging.prints import read_print

Y, X = np.mgrid[:48, :64]
RGB = np.dstack([X * 4, Y * 5, 255 - X * 2 - Y]).astype(np.uint8)
GREY = RGB[..., 0]
RGBA = np.dstack([RGB, np.where(X < 20, 100, 255).astype(np.uint8)])
ON_ITS_SIDE = Image.Exif()
ON_ITS_SIDE[ExifTags.Base.Orientation] = 6
STALE_XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
SAVED = {
    "cmyk.jpg": (Image.fromarray(RGB).convert("CMYK"), {}, RGB),
    "cmyk.tif": (Image.fromarray(RGB).convert("CMYK"), {}, RGB),
    "palette.png": (Image.fromarray(RGB & 0xC0).quantize(), {}, RGB & 0xC0),
    "deep-grey.png": (Image.fromarray(GREY * np.uint16(257)), {}, np.dstack([GREY] * 3)),
    "two-pictures.mpo": (Image.fromarray(RGB), {"save_all": True, "append_images": [Image.fromarray(~RGB)]}, RGB),
    "grey-alpha.png": (Image.fromarray(RGBA[..., [0, 3]]), {}, RGBA[..., [0, 0, 0, 3]]),
    "soft-edge.tif": (Image.fromarray(RGBA), {}, RGBA),
    "turned-alpha.png": (Image.fromarray(np.rot90(RGBA)), {"exif": ON_ITS_SIDE}, RGBA),
    "xmp-alpha.webp": (Image.fromarray(RGBA), {"xmp": STALE_XMP, "lossless": True}, RGBA),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_patch_is_the_same_however_it_was_saved(name, tmp_path):
    image, options, expected = SAVED[name]
    image.save(tmp_path / name, **options)
    assert np.abs(read_print(tmp_path / name).astype(int) - expected).mean() < 3


@pytest.mark.parametrize("name", sorted(SAVED.keys() - {"soft-edge.tif"}))
def test_a_notebook_shows_a_photo_as_it_was_scored(name, tmp_path):
    image, options, expected = SAVED[name]
    image.save(tmp_path / name, **options)
    assert np.abs(np.asarray(picture((tmp_path / name).read_bytes()), int) - expected[..., :3]).mean() < 3
