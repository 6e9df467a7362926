import cv2
import numpy as np
import pytest
import skimage.data
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.transforms import functional

from labd.imaging.digital import changed
from labd.imaging.jitter import jitter
from labd.imaging.prints import noise_like, read_print
from labd.imaging.tensors import to_tensor

PHOTO = np.ascontiguousarray(skimage.data.coffee()[::2, ::2])
gains = st.floats(0, 3)


@given(gains, gains, gains, st.floats(-180, 180))
def test_the_four_changes_are_torchvisions(brightness, contrast, saturation, hue):
    image = to_tensor(PHOTO[::5, ::5])
    expected = functional.adjust_contrast(functional.adjust_brightness(image, brightness), contrast)
    expected = functional.adjust_hue(functional.adjust_saturation(expected, saturation), hue / 360)
    assert torch.allclose(jitter(image, brightness, contrast, saturation, hue), expected, atol=1.5e-3)


@pytest.mark.parametrize("size", [11, 101, 499])
def test_the_low_pass_is_opencvs_gaussian_of_that_width(size):
    expected = cv2.GaussianBlur(PHOTO.astype(np.float32), (size, size), 0, borderType=cv2.BORDER_REFLECT)
    assert np.abs(changed(PHOTO, {"lowpass": size}) - expected).max() <= 0.51


def test_neutral_values_change_nothing():
    neutral = {"lowpass": 0, "brightness_gain": 1, "contrast_gain": 1, "saturation_gain": 1, "hue_shift": 360}
    assert (changed(PHOTO, neutral | {"lowpass_cycles": 1000}) == PHOTO).all()


def test_the_ideal_filter_keeps_slow_waves_and_drops_fast_ones():
    slow, fast = (40 * np.cos(2 * np.pi * cycles * (np.arange(200) + 0.5) / 200) for cycles in (4, 9))
    picture = np.broadcast_to((128 + slow + fast).round()[:, None], (50, 200, 3)).astype(np.uint8)
    assert np.abs(changed(picture, {"lowpass_cycles": 6})[0, :, 0] - 128.0 - slow).max() <= 1


@pytest.mark.parametrize("count", [2, 16, 250, 600])
def test_fewer_colours_are_about_that_many_and_closer_than_pillows(count):
    reduced = changed(PHOTO, {"colors": count})
    theirs = np.asarray(Image.fromarray(PHOTO).quantize(min(count, 256), dither=Image.Dither.NONE).convert("RGB"))
    assert 0.95 * count <= len(np.unique(reduced.reshape(-1, 3), axis=0)) <= count
    assert np.mean((reduced - PHOTO.astype(float)) ** 2) < np.mean((theirs - PHOTO.astype(float)) ** 2)


def test_a_picture_with_few_colours_keeps_them():
    picture = np.array([[(0, 0, 0), (255, 0, 9), (30, 200, 77)]], np.uint8).repeat(20, 0)
    assert (changed(picture, {"colors": 600}) == picture).all()


def test_noise_is_uniform_seeded_and_of_the_patchs_outline():
    patch = np.dstack([PHOTO, PHOTO[..., 0]])
    noise = noise_like(patch, 3)
    assert (noise[..., 3] == patch[..., 3]).all()
    assert (noise == noise_like(patch, 3)).all() and (noise != noise_like(patch, 4)).any()
    assert (noise[..., :3].mean(), noise[..., :3].std()) == pytest.approx((127.5, 256 / 12**0.5), abs=1.5)


def test_the_noise_of_a_large_file_is_still_noise_when_it_is_pasted_small():
    assert (
        cv2.resize(noise_like(np.zeros((2000, 2000, 3), np.uint8), 0), (100, 100), interpolation=cv2.INTER_AREA).std()
        > 40
    )


@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_transparency_turns_with_the_colours(tmp_path, orientation):
    (exif := Image.Exif())[274] = orientation
    Image.fromarray(np.dstack([PHOTO, PHOTO[..., 0]])).save(tmp_path / "a.png", exif=exif)
    read = read_print(tmp_path / "a.png")
    assert (read[..., 3] == read[..., 0]).all()
