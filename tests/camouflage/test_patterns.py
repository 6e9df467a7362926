import numpy as np
import pytest
from PIL import Image
from scipy import stats

from labd.camouflage import patterns, regions
from labd.camouflage.cutouts import cut_out
from labd.core.errors import InvalidError
from labd.imaging.reading import read_rgb


def slope(band):
    """Of the amplitude against the frequency, in logs. The window makes it a test of the picture, not of its FFT."""
    side = len(band)
    amplitude = abs(np.fft.fft2((band - band.mean()) * np.outer(np.hanning(side), np.hanning(side))))
    cycles = np.hypot(*np.meshgrid(*[np.fft.fftfreq(side, 1 / side)] * 2)).round().astype(int)
    rings = np.arange(4, side // 2)
    return stats.linregress(np.log(rings), np.log([amplitude[cycles == ring].mean() for ring in rings])).slope


def distance(first, second):
    """The total variation between two joint histograms of 16 × 16 × 16 bins."""
    shares = [np.histogramdd(each.reshape(-1, 3), 16, [(0, 256)] * 3)[0] / (each.size / 3) for each in (first, second)]
    return abs(shares[0] - shares[1]).sum() / 2


def test_the_noise_has_an_amplitude_slope_of_minus_one_and_follows_its_seed():
    noise = patterns.pink_noise(1)
    assert [slope(noise[..., band]) for band in range(3)] == pytest.approx([-1] * 3, abs=0.1)
    assert np.array_equal(noise, patterns.pink_noise(1))
    assert not np.allclose(noise, patterns.pink_noise(2))


def test_the_pattern_has_the_regions_colours_jointly_and_stays_fractal(photos):
    region, noise = read_rgb(photos / "street.jpg")[400:640].reshape(-1, 3), patterns.pink_noise(1)
    pattern = patterns.transferred(noise, region, 1)
    ranks = noise.reshape(-1, 3).argsort(axis=0).argsort(axis=0)
    by_channel = np.take_along_axis(np.sort(region, axis=0), ranks * len(region) // len(ranks), 0)
    assert distance(pattern, region) < 0.01 < 0.5 < distance(by_channel, region)
    assert slope(pattern.mean(axis=2)) == pytest.approx(-1, abs=0.2)


def test_red_and_green_make_no_yellow():
    region = np.uint8([[200, 0, 0]] * 3 + [[0, 200, 0]])
    colors, counts = np.unique(
        patterns.transferred(patterns.pink_noise(0)[:64, :64], region, 0).reshape(-1, 3), axis=0, return_counts=True
    )
    assert (colors.tolist(), counts.tolist()) == ([[0, 200, 0], [200, 0, 0]], [1024, 3072])


def test_a_region_is_the_pixels_within_its_corners():
    pixels = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    assert np.array_equal(regions.colors_in(pixels, [(5, 2), (40, 2), (40, 9), (5, 9)]), pixels[2:9, 5:].reshape(-1, 3))


def test_the_gain_of_a_light_is_not_misled_by_clipping():
    reference = np.random.default_rng(0).integers(20, 240, (5000, 3), np.uint8)
    lit = (reference * [1.5, 1, 0.4]).round().clip(0, 255).astype(np.uint8)
    assert regions.gain(lit, reference) == pytest.approx([1.5, 1, 0.4], abs=0.01)


def test_a_texture_is_tiled_at_its_share_of_the_height():
    stripes = np.uint8([[[0] * 3], [[255] * 3]])
    assert patterns.tiled(stripes, (8, 3), 0.5, exact=False)[:, 2, 0].tolist() == [0, 0, 255, 255] * 2


@pytest.fixture
def cut(tmp_path):
    def saved(**pictures):
        for role, pixels in pictures.items():
            Image.fromarray(np.uint8(pixels)).save(tmp_path / f"{role}.png")
        return cut_out({role: tmp_path / f"{role}.png" for role in pictures})

    return saved


BODY = np.pad(np.ones((40, 10)), ((3, 7), (5, 15)))
SKIN = np.full((50, 30, 3), (200, 150, 100))
CLOTH = np.full((40, 10, 3), 100, np.uint8)


@pytest.mark.parametrize(
    "pictures",
    [
        {"file": np.dstack([SKIN, BODY * 255])},
        {"file": SKIN, "mask": BODY * 255},
        {"file": SKIN, "mask": BODY},
        {"file": SKIN, "mask": BODY[..., None] * (128, 0, 0)},
        {"file": SKIN, "mask": BODY[..., None] * (0, 0, 0, 255)},
    ],
    ids=["alpha", "white", "ones", "red", "transparent"],
)
def test_a_figure_is_cut_out_however_its_mask_was_saved(cut, pictures):
    assert np.array_equal(cut(**pictures).dressed(None, False), np.full((40, 10, 4), (200, 150, 100, 255)))


@pytest.mark.parametrize(
    ("pictures", "reason"),
    [
        ({}, "no transparent surround"),
        ({"mask": BODY[1:] * 255}, "figure.mask: it is 30 × 49, and the figure 30 × 50"),
        ({"mask": BODY * 0}, "figure.mask: it is empty"),
        ({"mask": 255 - BODY * 255}, "invert it"),
        ({"mask": BODY * np.arange(50)[:, None] * 5}, "many shades"),
        ({"mask": BODY, "clothing": np.roll(BODY, 12, 1)}, "none of its white lies on the figure"),
    ],
)
def test_a_figure_that_cannot_be_cut_out_is_refused(cut, pictures, reason):
    with pytest.raises(InvalidError, match=reason):
        cut(file=SKIN, **pictures)


def test_a_pattern_covers_only_the_clothing_and_a_map_shades_it(cut):
    clothing, shading = BODY.copy(), np.full(BODY.shape, 50)
    clothing[:13], shading[:, 10:] = 0, 150
    cutout = cut(file=SKIN, mask=BODY, clothing=clothing, shading=shading)
    assert cutout.dressed(CLOTH, False)[:, 0, 0].tolist() == [200] * 10 + [100] * 30
    assert cutout.dressed(CLOTH, True)[[0, 20], :, 0].tolist() == [[200] * 10, [50] * 5 + [150] * 5]


@pytest.mark.parametrize(("top", "legs", "expected"), [(110, 90, [110, 90]), (200, 10, [125, 75])])
def test_shading_without_a_map_is_the_figures_luminance_with_its_contrast_limited(cut, top, legs, expected):
    figure = np.full((50, 30), legs)
    figure[:23] = top
    assert cut(file=figure * BODY, mask=BODY).dressed(CLOTH, True)[[0, -1], 0, 0].tolist() == expected
