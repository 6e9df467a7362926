"""What a fit has to get back from a camera: its shadows, its saturation, the detail under its JPEG, a print's look."""

import cv2
import numpy as np
import pytest

from labd.core.errors import InvalidError
from labd.core.scoring import Source
from labd.core.twins import Shot
from labd.imaging.reading import read_rgb
from labd.twin import frames, photos
from labd.twin.model import Twin
from labd.worker import twin as worker
from tests.conftest import ROOT
from tests.twin import world
from tests.twin.test_photos import labd
from tests.twin.test_rig_twin import CAPTURE

CHART = ROOT / "examples/twin/chart.png"


def test_dark_surfaces_in_dim_light_come_out_right_through_a_curve_with_no_straight_toe(tmp_path):
    surfaces = world.SURFACES.copy()
    surfaces[:3] = 0.004

    def picture(color, level):
        return 3 + 252 * world.lit(color, level, 40, surfaces) ** 0.43

    shots = []
    for index, (color, level) in enumerate(CAPTURE):
        noisy = picture(color, level) + np.random.default_rng(index).normal(0, 0.7, surfaces.shape)
        file = world.saved(tmp_path / f"{index}.png", noisy.round().clip(0, 255).astype(np.uint8))
        shots.append(Shot({"color": color, "level": float(level)}, [Source(file)], level, world.lux(color, level)))
    (tmp_path / "twin").write_bytes(worker.fit(shots, {})[0])
    made = frames.frame(Twin.load(tmp_path / "twin"), {"color": "warm-white", "level": 15}, None, (), None)
    assert abs((made - picture("warm-white", 15))[:3].mean()) < 2.5  # With sRGB's toe, it is 3.4.


def test_fine_detail_that_jpeg_rounds_away_in_dim_photos_is_there_in_a_bright_rendering(tmp_path):
    grain = np.exp(np.random.default_rng(1).normal(0, 0.16, (world.HEIGHT, world.WIDTH, 1)))
    surfaces = 0.4 * grain * np.ones(3)

    def stored(lamp, count):
        return [
            world.saved(tmp_path / f"{lamp}-{seed}.jpg", world.photo(surfaces * lamp, 2, [seed, round(lamp * 100)]))
            for seed in range(count)
        ]

    twin = Twin.of(
        *photos.fit([({"lamp": lamp}, stored(lamp, 8)) for lamp in (0.05, 0.1, 0.2, 0.4, 1)], hold_out=False)
    )
    real = np.mean([read_rgb(file) for file in stored(0.7, 32)], axis=0)
    made = np.mean([frames.frame(twin, {"lamp": 0.7}, None, (), seed) for seed in range(32)], axis=0)
    assert (made - real).std() < 1.55  # With the rounding kept, it is 1.73.


@pytest.mark.parametrize("saturation", [0.75, 1, 1.4])
def test_a_cameras_saturation_is_found_and_rendered_under_lamps_that_were_never_paired(tmp_path, saturation):
    def picture(red=0, blue=0, white=0):
        light = world.FROM_LEFT * (red * np.array([0.6, 0.1, 0.1]) + 0.3 * white)
        codes = world.developed(world.SURFACES * (light + world.FROM_RIGHT * blue * np.array([0.1, 0.1, 0.6])))
        luma = cv2.cvtColor(codes.astype(np.float32), cv2.COLOR_RGB2GRAY)[..., None]
        return (luma + saturation * (codes - luma)).clip(0, 255)

    rows = []
    for seed, lamps in enumerate([{"red": 1}, {"blue": 1}, {"white": 1}, {"red": 1, "white": 1}, {"blue": 0.3}]):
        noisy = picture(**lamps) + np.random.default_rng(seed).normal(0, 1, world.SURFACES.shape)
        rows.append((lamps, [world.saved(tmp_path / f"{seed}.png", noisy.round().clip(0, 255).astype(np.uint8))]))
    twin = Twin.of(*photos.fit(rows, hold_out=False))
    assert twin.header.saturation == pytest.approx(saturation, abs=0.05 * (saturation != 1))
    made = frames.frame(twin, {"red": 1, "blue": 1}, None, (), None)
    assert np.sqrt(((made - picture(red=1, blue=1)) ** 2).mean()) < 2


def with_print(picture, red, white):
    """From a dull printer, on paper that is brighter than anything else in the scene."""
    colors = cv2.resize(picture, (54, 54), interpolation=cv2.INTER_AREA) / 255
    surfaces = 0.5 * world.SURFACES
    surfaces[5:59, 20:74] = 0.05 + 0.8 * (0.6 * colors + 0.4 * colors.mean(2, keepdims=True)) ** 2
    return surfaces * (red * np.array([0.5, 0.1, 0.1]) + white * 0.7)


def test_a_proof_shows_a_twin_how_another_print_will_look(tmp_path):
    lights = [({"red": red, "white": white}, 0.5 * world.SURFACES * (red * np.array([0.5, 0.1, 0.1]) + white * 0.7))
              for red, white in ((1, 0), (0, 1), (1, 1), (0, 0.3))]  # fmt: skip
    labd("fit", world.sheet(tmp_path, lights), "-o", plain := tmp_path / "plain.twin")
    photo = world.saved(tmp_path / "photo.png", world.photo(with_print(read_rgb(CHART), 0, 1)))
    proved = tmp_path / "proved.twin"
    assert "Prints follow a proof" in labd("proof", plain, CHART, photo, "--set", "white=1", "-o", proved).output
    other = cv2.resize(np.random.default_rng(2).integers(256, size=(4, 4, 3), dtype=np.uint8), (54, 54))
    placed = "--patch", world.saved(tmp_path / "other.png", other), "--size", "54", "--at", "47,32"

    def error(twin):
        labd("render", twin, "--set", "red=1", "--set", "white=0.5", *placed, "-o", tmp_path / "out.png")
        return np.abs(read_rgb(tmp_path / "out.png") - world.developed(with_print(other, 1, 0.5)))[8:56, 23:71].mean()

    assert error(proved) < 3 < 15 < error(plain)
    with pytest.raises(InvalidError, match="check the light's setting"):
        labd("proof", plain, CHART, photo, "--set", "white=0.7", "-o", proved)
    with pytest.raises(InvalidError, match=r"1\.png: the print was not found"):
        labd("proof", plain, CHART, tmp_path / "1.png", "-o", proved)
