"""A made-up scene, lamp and camera whose true pictures are known. It shares nothing with the twin or the bench."""

import cv2
import numpy as np

from labd.core.colors import parse_color
from labd.core.scoring import Source
from labd.core.twins import Shot

HEIGHT, WIDTH = 64, 96
_RANDOM = np.random.default_rng(5)
SURFACES = np.kron(_RANDOM.uniform(0.1, 0.8, (8, 12, 1)) * _RANDOM.uniform(0.5, 1, (8, 12, 3)), np.ones((8, 8, 1)))
FROM_LEFT = np.linspace(1.2, 0.3, WIDTH)[:, None]
FROM_RIGHT = FROM_LEFT[::-1]
_LEDS = np.array([[0.70, 0.17, 0.145], [0.295, 0.74, 0.035], [0.005, 0.09, 0.82]])
_SEEN = np.array([[0.9, 0.15, 0.05], [0.1, 0.7, 0.2], [0.03, 0.15, 0.9]])


def developed(light):
    """An S-shaped curve with a black level, far from sRGB. Not yet clipped."""
    return 6 + 249 * 1.4 * light**0.7 / (light**0.7 + 0.4)


def photo(light, noise=1.5, seed=0):
    noisy = developed(light) + np.random.default_rng(seed).normal(0, noise, light.shape)
    return noisy.round().clip(0, 255).astype(np.uint8)


def saved(path, pixels):
    cv2.imwrite(path, pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90] if path.suffix == ".jpg" else [])
    return path


def sheet(folder, rows):
    """`rows` has each photo's setting, and its true light."""
    lines = ["file," + ",".join(rows[0][0])]
    for index, (setting, light) in enumerate(rows):
        saved(folder / f"{index}.png", photo(light, seed=index))
        lines.append(f"{index}.png," + ",".join(map(str, setting.values())))
    (folder / "lights.csv").write_text("\n".join(lines) + "\n")
    return folder / "lights.csv"


def bulb(color, level):
    """The drive of its LEDs. They share one limit of power, and the dimmer is a square law."""
    x, y = parse_color(color).xy
    mix = np.linalg.solve(_LEDS, [x, y, 1 - x - y]).clip(0)
    return mix / mix.sum() * (level / 100) ** 2


def lux(color, level):
    return 1 + 200 * float(_LEDS[1] @ bulb(color, level))


def lit(color, level, exposure_us=100, surfaces=SURFACES):
    return surfaces * (0.02 * FROM_RIGHT + 4 * FROM_LEFT * (_SEEN @ bulb(color, level))) * exposure_us / 100


def shot(folder, color, level, suffix=".png"):
    files = [
        saved(folder / f"{color}-{level}-{index}{suffix}", photo(lit(color, level), 3, [index, level, len(color)]))
        for index in range(4)
    ]
    values = {"color": color, "level": float(level), "eye.exposure_us": 100.0, "other.exposure_us": 7.0, "patch": "no"}
    return Shot(values, [Source(file) for file in files], level, lux(color, level))


def rms(picture, light):
    """Of a twin's picture, against the camera's with no noise."""
    found = picture.detach().permute(1, 2, 0).numpy() * 255
    return float(np.sqrt(((found - developed(light).clip(0, 255)) ** 2).mean()))
