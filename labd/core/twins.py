"""What the daemon and a worker say to each other about a twin, and the choices that need no pictures."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from labd.core.errors import InvalidError
from labd.core.factors import PARSERS, Values, quantity
from labd.core.scoring import Source
from labd.core.setpoints import color_of

MOST_CHOSEN = 24
"""A twin is fitted from at most this many of a run's settings."""
MOST_FRAMES = 48
"""Of one setting, which are averaged."""
_WHITE = (0.38, 0.38)


@dataclass(frozen=True)
class Shot:
    """One camera's frames of one trial."""

    values: Values
    """The trial's condition. Factors that are not the light's or the exposure's are ignored."""
    sources: list[Source]
    level_set: float | None = None
    lux_measured: float | None = None


class HeldOut(BaseModel):
    """How a twin that was fitted without one setting renders it."""

    setting: Values
    rms: float
    """In 8-bit steps, against the mean of the setting's frames."""
    relative: float
    """The mean squared error over the picture's variance."""
    extrapolation: str | None = None


class TwinFacts(BaseModel):
    """All that can be said of a twin without torch. It is the `about` of a twin's asset."""

    width: int
    height: int
    camera: str | None = None
    run: int | None = None
    frame: int | None = None
    """A stored frame that shows the scene as the twin has it, and so gives its true boxes."""
    virtual: bool = False
    factors: list[str]
    """The names that a setting may use."""
    captured: list[Values]
    """The settings that it was fitted from."""
    reference: Values
    """What is held where a setting says nothing."""
    setup: Values = {}
    """What a person had put on the bench."""
    held_out: list[HeldOut] = []
    proof_rms: float | None = None
    """How closely it renders the print that it was shown, in 8-bit steps."""

    def verdict(self) -> str:
        """Its errors in words."""
        proof = "" if self.proof_rms is None else f" Prints follow a proof, which is matched to {self.proof_rms:.1f}."
        return self._held_out() + proof

    def _held_out(self) -> str:
        inside = [each for each in self.held_out if not each.extrapolation]
        if not (scored := inside or self.held_out):
            return "It has too few settings to hold one out, so its error is not known."
        rms, worst = np.mean([each.rms for each in scored]), max(each.rms for each in scored)
        which = "that lie among the others" if inside else "that each lie beyond the others"
        return (
            f"Held-out error: {rms:.1f} of 255 (RMS), at worst {worst:.1f}, over the settings {which} ({len(scored)})."
        )


def of_the_light(values: Values) -> Values:
    """The factors that a twin renders. The others belong to the set-up."""
    return {name: value for name, value in values.items() if quantity(name) in PARSERS}


def choose(settings: list[Values], most: int = 12) -> list[int]:
    """The lamp off, a white from dim to bright, each further lamp, then whatever lies farthest from those chosen."""
    distinct = list(
        {tuple(sorted(of_the_light(each).items())): i for i, each in reversed(list(enumerate(settings)))}.values()
    )
    distinct.sort()
    if len(distinct) <= most:
        return distinct
    colors, amounts, lit = _coordinates([settings[index] for index in distinct])
    chosen = np.flatnonzero(~lit)[:1].tolist()

    def add(among: np.ndarray, places: np.ndarray, count: int, nudge: np.ndarray | float = 0) -> None:
        apart = np.where(among, 9.0, 0)
        for index in chosen:
            apart = np.minimum(apart, np.linalg.norm(places - places[index], axis=1)) if lit[index] else apart
        apart[chosen] = 0
        for _ in range(min(count, most - len(chosen))):
            if apart.max() < 1e-9:
                return
            chosen.append(int(np.where(apart > 1e-9, apart + nudge, -np.inf).argmax()))
            apart = np.minimum(apart, np.linalg.norm(places - places[chosen[-1]], axis=1))

    tint = np.where(lit, np.linalg.norm(colors - np.tile(_WHITE, colors.shape[1] // 2), axis=1), np.inf)
    # The colour with the most levels tells most about the dimmer; among equals, the whitest.
    _, color, counts = np.unique(np.c_[colors, lit], axis=0, return_inverse=True, return_counts=True)
    add(lit & (color == color[(tint - counts[color]).argmin()]), amounts, max(most // 4, 1), 1e-6 * amounts.sum(1))
    further = sorted({name for each in settings for name in each if name.endswith(".level")})
    add(lit, np.array([[bool(settings[index].get(name)) for name in further] for index in distinct], float), most // 4)
    # A colour is best seen bright, but short of clipping.
    add(lit, colors, most - len(chosen), -1e-6 * np.abs(amounts - 0.7).sum(1))
    add(np.ones(len(lit), bool), np.c_[colors, amounts, ~lit], most)
    return sorted(distinct[index] for index in chosen[:most])


def _coordinates(settings: list[Values]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each setting's chromaticities; its levels and exposures, from 0 to 1; and whether any lamp is on."""
    names = sorted({name for each in settings for name in of_the_light(each)})
    prefixes = sorted({name.removesuffix(quantity(name)) for name in names if quantity(name) in {"color", "hue"}})
    colors = [
        [
            part
            for prefix in prefixes or [""]
            for part in (color_of(each, prefix).xy if {f"{prefix}color", f"{prefix}hue"} & each.keys() else _WHITE)
        ]
        for each in settings
    ]
    columns = [np.zeros(len(settings))]
    for name in (name for name in names if quantity(name) in {"level", "lux", "exposure_us"}):
        own = np.array([float(each.get(name, math.nan)) for each in settings])
        own = own if quantity(name) == "level" else np.log(own)
        columns.append(np.nan_to_num((own - np.nanmin(own)) / max(np.nanmax(own) - np.nanmin(own), 1e-9), nan=0.5))
    levels = [[value for name, value in each.items() if quantity(name) in {"level", "lux"}] for each in settings]
    return np.array(colors), np.array(columns).T, np.array([any(own) or not own for own in levels])


def scale_correction(lux: list[float], luma: list[float]) -> Callable[[float], float]:
    """The patch paper's illuminance scale correction: the picture's brightness at a measured lux.

    It joins the measurements by straight lines in the logarithm of lux, made never to fall, and is flat beyond them.
    """
    if len(lux) != len(luma) or not len(lux) or not np.isfinite([*lux, *luma]).all():
        raise InvalidError("the scale correction needs frames with a measured lux; use a rig with a lux sensor")
    places, group = np.unique(np.log(np.maximum(lux, 0.01)), return_inverse=True)
    # Neighbours that are out of order are pooled, which is the least-squares fit that never falls.
    pools: list[np.ndarray] = []
    for count, total in zip(np.bincount(group), np.bincount(group, luma), strict=True):
        pools.append(np.array([total, count, 1]))
        while len(pools) > 1 and pools[-2][0] / pools[-2][1] > pools[-1][0] / pools[-1][1]:
            pools.append(pools.pop() + pools.pop())
    rising = np.repeat([pool[0] / pool[1] for pool in pools], [int(pool[2]) for pool in pools])
    return lambda measured: float(np.interp(math.log(max(measured, 0.01)), places, rising))
