import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from labd.camouflage import frames
from labd.core.errors import InvalidError
from labd.core.photosim import Outfit
from labd.core.scoring import Recipe, Source
from labd.imaging import sources
from labd.imaging.prints import as_png
from labd.imaging.reading import UnreadableError, read_rgb
from labd.patches.colors import analyse
from labd.patches.colors_schema import Where
from labd.patches.printing_files import Named
from labd.twin import photos
from labd.twin.model import Twin
from labd.worker.photosim import dress
from tests.imaging.clips import write
from tests.imaging.display_p3 import encode_p3, save_p3
from tests.twin import world

COLORS = np.random.default_rng(0).integers(50, 230, (6, 8, 3), np.uint8).repeat(16, 0).repeat(16, 1)
GREEN = np.full((40, 40, 3), (60, 180, 70), np.uint8)


@pytest.mark.parametrize("extension", ["png", "tif", "webp", "jpg", "avif"])
def test_a_p3_photo_is_converted_for_measurement_and_not_for_a_detector(tmp_path, extension):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 3
    options = {"quality": 100, "subsampling": "4:4:4"} if extension in {"jpg", "avif"} else {"lossless": True}
    file = save_p3(tmp_path / f"a.{extension}", COLORS, exif=exif, **options)
    upright = np.rot90(COLORS, 2)
    assert np.abs(sources.read(Source(file, srgb=True)).astype(int) - upright).mean() < 1
    assert np.abs(sources.read(Source(file)).astype(int) - encode_p3(upright)).mean() < 1
    assert np.abs(encode_p3(upright).astype(int) - upright).mean() > 5


@pytest.mark.parametrize(
    "profile", [None, ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()], ids=bool
)
def test_an_srgb_photo_keeps_its_exact_values(tmp_path, profile):
    Image.fromarray(COLORS).save(tmp_path / "a.png", icc_profile=profile)
    assert np.array_equal(sources.read(Source(tmp_path / "a.png", srgb=True)), COLORS)


def test_a_damaged_profile_is_an_error_only_for_measurement(tmp_path):
    Image.fromarray(COLORS).save(tmp_path / "a.png", icc_profile=b"not a profile")
    assert np.array_equal(sources.read(Source(tmp_path / "a.png")), COLORS)
    with pytest.raises(UnreadableError, match="ICC profile is damaged"):
        sources.read(Source(tmp_path / "a.png", srgb=True))


def test_a_wide_gamut_video_frame_is_not_measured_as_srgb(tmp_path):
    file = write(tmp_path / "a.mp4", [COLORS], options={"x264-params": "colorprim=smpte432"})
    with pytest.raises(InvalidError, match="its colours are Display P3"):
        sources.read(Source(file, 0, srgb=True))


def test_patch_colors_finds_no_shift_in_a_faithful_p3_photo(tmp_path):
    patch = world.saved(tmp_path / "patch.png", COLORS)
    photo = save_p3(tmp_path / "photo.png", np.pad(COLORS, [(20, 20), (20, 20), (0, 0)]))
    where = Where(corners=[(20, 20), (148, 20), (148, 116), (20, 116)])
    channels = analyse(Named.of(patch), Named.of(photo), where).colors.channels
    assert abs(channels["saturation"].shift) < 0.3
    assert max(channels[name].distance for name in ("red", "green", "blue")) < 0.7


def test_a_twin_of_p3_and_srgb_photos_renders_srgb(tmp_path):
    light = world.SURFACES * (0.9, 0.5, 0.2)
    sheet = world.sheet(tmp_path, [({"time": time}, light * time) for time in (0.2, 0.4, 0.6, 1)])
    for name in ("0.png", "1.png", "3.png"):
        save_p3(tmp_path / name, read_rgb(tmp_path / name))
    twin = Twin.of(*photos.fit(photos.read_sheet(sheet), hold_out=False))
    assert world.rms(twin.render({"time": 0.3}), light * 0.3) < 2


def test_a_p3_figure_and_texture_are_dressed_in_srgb(tmp_path):
    mask = world.saved(tmp_path / "mask.png", np.pad(np.full((20, 20, 3), 255, np.uint8), [(10, 10), (10, 10), (0, 0)]))
    file = save_p3(tmp_path / "green.png", GREEN)
    for outfit, texture in ((Outfit(pattern="original"), None), (Outfit(pattern="green", texture="green"), file)):
        _, [dressed] = dress({"file": file, "mask": mask}, [outfit], texture, 0)
        (tmp_path / "dressed.png").write_bytes(dressed)
        np.testing.assert_allclose(read_rgb(tmp_path / "dressed.png"), GREEN[:20, :20], atol=2)


@pytest.mark.parametrize(("values", "expected"), [({}, encode_p3(GREEN)), ({"srgb": True}, GREEN)])
def test_a_photosim_background_is_converted_only_if_its_recipe_says_so(tmp_path, values, expected):
    (tmp_path / "figure.png").write_bytes(as_png(GREEN))
    recipe = Recipe("photosim/1", {"box": [20, 20, 30, 30], **values}, {"figure": tmp_path / "figure.png"})
    pixels = frames.render(Source(save_p3(tmp_path / "background.png", GREEN), recipe=recipe))
    np.testing.assert_allclose(pixels[:20], expected[:20], atol=2)
