"""Gives a twin back the fine detail that JPEG took from its capture.

JPEG rounds faint detail away, and averaging frames does not bring it back. A twin that kept that rounding would be
rounded twice when it renders. But each light rounds the same detail differently, so together they say what it was: the
responses are changed until, stored as the camera stores, they give the captured pictures.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import cast

import cv2
import numpy as np

from labd.imaging.reading import Rgb
from labd.imaging.threads import CORES
from labd.twin.captures import Capture
from labd.twin.noise import Noise
from labd.twin.numbers import FINE, Floats
from labd.twin.pixels import WHITE, Channel, developed

PACES = np.linspace(0.8, 0.25, 10)
"""The share of each round's correction that is made. A whole one would overshoot at the edge of a rounding step."""
DOUBT, LEAST_SPREAD = 1.5, 3.0
"""The trial noise is stronger than the camera's, to stand for the twin's own error too."""
REACH_PX, LARGEST_MISS = 33, 12
"""Two of JPEG's blocks of colour; and in 8-bit steps."""
STIFFNESS = 100
"""Holds a pixel that is dark or clipped in every capture."""


def restored(responses: Floats, channels: Sequence[Channel], captures: Sequence[Capture], noise: Noise) -> Floats:
    """`responses` is lights × 3 × height × width. Detail is a surface's, so all lights change by one factor."""
    # Only repeated frames tell the noise, on which JPEG's rounding depends.
    if not any(capture.jpeg and len(capture.pieces) > 1 for capture in captures):
        return responses
    trial = Noise(spread=[max(DOUBT * each, LEAST_SPREAD) for each in noise.spread])
    levers = np.stack([(each.curve.slope * each.curve.light)[: 256 * FINE : FINE] for each in channels], -1)
    levers[np.arange(256)[:, None] >= [WHITE * each.curve.ceiling for each in channels]] = 0

    def weighed(shot: int, seed: int) -> tuple[Floats, Floats]:
        """Least squares' two sums, for the logarithm of the factor."""
        capture, codes = captures[shot], _pictured(responses, channels, shot)
        lever = np.asarray(cv2.LUT(codes.clip(0, 255).astype(np.uint8), levers[:, None]), np.float32)
        miss = cv2.merge(list(capture.mean)) * np.float32(1 / FINE) - _stored(codes, capture, trial, seed)
        # What is broader or larger than rounding is the model's own error, and not for this to mend.
        miss = np.asarray(miss - cv2.blur(miss, (REACH_PX, REACH_PX)), np.float32)
        return lever * miss.clip(-LARGEST_MISS, LARGEST_MISS), lever * lever

    shots = range(len(captures))
    with ThreadPoolExecutor(min(CORES, 4)) as threads:
        for turn, pace in enumerate(PACES):
            pull, hold = np.zeros((2, *responses.shape[2:], 3), np.float32)
            for more_pull, more_hold in threads.map(weighed, shots, [turn * len(shots) + shot for shot in shots]):
                pull += more_pull
                hold += more_hold
            responses = responses * np.exp(np.float32(pace) * pull / (hold + STIFFNESS)).transpose(2, 0, 1)
    return responses


def _pictured(responses: Floats, channels: Sequence[Channel], shot: int) -> Floats:
    """Height × width × 3: the pixel values of one capture, before noise, clipping and JPEG."""
    amounts = np.array([each.amounts[shot] for each in channels], np.float32)
    return np.asarray(cv2.merge(list(developed(channels, np.einsum("ck,kchw->chw", amounts, responses)))))


def _stored(codes: Floats, capture: Capture, trial: Noise, seed: int) -> Floats:
    """The mean of two frames with opposite noise, so that only what JPEG made of it is left."""
    if not capture.jpeg:
        return codes.clip(0, 255)
    noise = trial.field(seed, *codes.shape[:2]) * trial.spread_at(codes)
    noisy = (cast(Rgb, how(codes, noise, dtype=cv2.CV_8U)) for how in (cv2.add, cv2.subtract))
    first, second = map(capture.jpeg.through, noisy)
    return np.asarray(cv2.addWeighted(first, 0.5, second, 0.5, 0, dtype=cv2.CV_32F))
