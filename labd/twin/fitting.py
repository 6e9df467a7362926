"""Fits a twin to the pictures of some settings, and scores it on those that it holds out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from labd.core.errors import InvalidError
from labd.core.factors import describe
from labd.core.twins import HeldOut, TwinFacts
from labd.twin import noise
from labd.twin.adjusting import adjust
from labd.twin.captures import Capture
from labd.twin.columns import Columns
from labd.twin.files import Header, check_size
from labd.twin.lamps import Lamps
from labd.twin.numbers import FINE, Codes, Floats
from labd.twin.pixels import Channel, developed, learnt
from labd.twin.restoring import restored

MOST_HELD_OUT = 12
SAMPLED, EVEN = 3000, 700
"""Pixels from anywhere; and those, from even places, that give the curve, where a slight shift does no harm."""

Lighting = Columns | Lamps
Describe = Callable[[Sequence[int]], Lighting]
"""The light of the captures with these indices, as it is known before any picture is looked at."""


@dataclass(frozen=True)
class Sample:
    """Each is channels × captures × pixels."""

    single: Codes
    smooth: Codes
    even: Codes


def fit(
    captures: list[Capture], light: Describe, known: dict[str, Any], hold_out: bool = True
) -> tuple[Header, Floats]:
    """With the responses, lights × 3 × height × width. `known` has the facts that pictures do not tell."""
    _, height, width = captures[0].mean.shape
    if other := next((each for each in captures if each.mean.shape != captures[0].mean.shape), None):
        sizes = f"{other.mean.shape[2]} × {other.mean.shape[1]}, and the first is {width} × {height}"
        raise InvalidError(f"the picture of {describe(other.setting)} is {sizes}; use one camera at one size")
    sample = _sample(captures)
    lighting, channels = _model(light(range(len(captures))), sample, list(range(len(captures))), True)
    check_size(len(channels[0].shape), width, height)
    planes = [channel.responses([each.mean.reshape(3, -1) for each in captures]) for channel in channels]
    facts = TwinFacts(
        width=width,
        height=height,
        factors=lighting.factors,
        captured=[each.setting for each in captures],
        reference=dict(lighting.reference),
        held_out=_held_out(captures, light, sample, channels[0].saturation != 1) if hold_out else [],
        **known,
    )
    header = Header(
        facts=facts,
        lighting=lighting,
        curves=[channel.curve for channel in channels],
        saturation=channels[0].saturation,
        noise=_noise(captures),
        neutral=_neutral(channels, planes).tolist(),
        colorless=not any(np.ptp(each.mean, axis=0).any() for each in captures),
    )
    return header, restored(np.stack(planes, 1).reshape(-1, 3, height, width), channels, captures, header.noise)


def _sample(captures: list[Capture]) -> Sample:
    _, height, width = captures[0].mean.shape
    places = np.random.default_rng(0).integers(height * width, size=SAMPLED)
    steps = np.arange(-2, 3)
    rows = (places[:, None, None] // width + steps[:, None]).clip(0, height - 1)
    columns = (places[:, None, None] % width + steps).clip(0, width - 1)
    blocks = np.stack([each.mean[:, rows, columns].reshape(3, SAMPLED, -1) for each in captures], 1)
    smooth = np.rint(blocks.mean(3)).astype(np.uint16)
    # The evenest of each few places of like brightness, or they would all be black or clipped.
    rough = blocks.std(3).mean((0, 1))
    groups = np.array_split(smooth.mean((0, 1)).argsort(), EVEN // 20)
    even = np.concatenate([group[rough[group].argsort()[:20]] for group in groups])
    return Sample(blocks[..., 12], smooth, smooth[..., even])


def _model(stated: Lighting, sample: Sample, used: list[int], may_saturate: bool) -> tuple[Lighting, list[Channel]]:
    found = adjust(stated.unknowns(), sample.even[:, used], may_saturate)
    lighting, rough = stated.measured(found.light, found.channels)
    single, smooth = sample.single[:, used, : SAMPLED // 2], sample.smooth[:, used, : SAMPLED // 2]
    return lighting, [learnt(channel, single, smooth) for channel in rough]


def _held_out(captures: list[Capture], light: Describe, sample: Sample, saturates: bool) -> list[HeldOut]:
    """Everything is fitted afresh without each one, and compared on the sample."""
    count, found = len(captures), []
    for left in np.unique(np.linspace(0, count - 1, MOST_HELD_OUT).round().astype(int)) if count > 1 else ():
        used, setting = [index for index in range(count) if index != left], captures[left].setting
        if (true := sample.single[:, left] / FINE).var() < 1:
            continue  # A blank picture tests nothing.
        try:
            lighting, channels = _model(light(used), sample, used, saturates)
            amounts, extrapolation = lighting.amounts(setting), lighting.extrapolation(setting)
        except InvalidError:
            continue  # It alone shows one of the lights.
        lights = (amounts[:, each.number] @ each.solve(sample.single[:, used]).responses for each in channels)
        rendered = developed(channels, lights)
        error = float(((np.clip(rendered, 0, [[each.curve.ceiling] for each in channels]) - true) ** 2).mean())
        relative = error / float(true.var())
        found.append(HeldOut(setting=setting, rms=error**0.5, relative=relative, extrapolation=extrapolation))
    return found


def _noise(captures: list[Capture]) -> noise.Noise:
    jpeg = captures[len(captures) // 2].jpeg
    # JPEG holds no picture as tall as the pieces of very many captures.
    if not (paired := [each for each in captures if len(each.pieces) > 1][:32]):
        return noise.from_singles(np.concatenate([each.pieces[0] for each in captures]), jpeg)
    clean = np.concatenate([noise.tiles(each.mean.transpose(1, 2, 0)) for each in paired]) / np.float32(FINE)
    first, second = (np.concatenate([each.pieces[index] for each in paired]) for index in (0, 1))
    return noise.from_pairs(np.asarray(cv2.GaussianBlur(clean, (3, 3), 0.5)), first, second, jpeg)


def _neutral(channels: list[Channel], planes: list[Floats]) -> Floats:
    """Dim captures count for less, since they are mostly noise and room light."""
    amounts = np.array([channel.amounts for channel in channels])
    brightness = np.einsum("csk,ck->s", amounts, np.array([plane.mean(1) for plane in planes])).clip(1e-9)
    return np.asarray(np.einsum("csk,s->kc", amounts, 1 / (brightness + np.median(brightness))) / len(brightness))
