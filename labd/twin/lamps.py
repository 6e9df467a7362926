"""The light of a rig: the room, and for each lamp the red, green and blue of whatever colour it is set to."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from pydantic import Field, PositiveFloat
from scipy.linalg import block_diag

from labd.core.errors import InvalidError
from labd.core.factors import Values, parse_value, quantity
from labd.core.setpoints import color_of
from labd.core.twins import of_the_light
from labd.twin import bulb
from labd.twin.adjusting import Unknowns
from labd.twin.bulb import Bulb
from labd.twin.numbers import MOST_LIGHTS, MOST_SETTINGS, Floats, Stored
from labd.twin.pixels import Channel
from labd.twin.smoothing import Smoother, distances
from labd_drivers.colors import SRGB_TO_XYZ

COLOR_ERROR = 0.006
"""How far in x and y a bulb is expected to miss the colour that it is asked for."""
NEAR_COLOR = 0.02
_TO_RGB = np.linalg.inv(SRGB_TO_XYZ)
_UNSTATED = (0.38, 0.38)
_COLORS = {"color", "hue", "saturation", "paper_hue"}


@dataclass(frozen=True)
class Reading:
    """A captured setting, with what the rig measured there."""

    setting: Values
    level_set: float | None = None
    lux: float | None = None


class Use(Stored):
    """One lamp in one shot."""

    shot: int
    xy: tuple[float, float]
    level: float | None
    lux: float | None
    """Its own, where it was the only lamp."""


class Lamp(Stored):
    prefix: str
    uses: list[Use] = Field(min_length=1, max_length=MOST_SETTINGS)
    bulb: Bulb | None = None
    misses: Smoother | None = None
    """From the colour asked for to the colour given."""
    per_lux: Smoother | None = None
    """The logarithm of its lux for each unit of Y, by colour."""

    def colors(self) -> tuple[Floats, np.ndarray]:
        """The distinct ones, and which each use has."""
        return np.unique([use.xy for use in self.uses], axis=0, return_inverse=True)

    def points(self) -> Floats:
        return np.array([(*use.xy, (use.level or 100) / 100) for use in self.uses])

    def prior(self) -> tuple[Floats, Floats]:
        """The mean and covariance of the logarithm of each use's light, then of each colour's miss."""
        points = self.points()
        loose = np.diag([0.02**2 if use.level else 4 for use in self.uses])
        mean, covariance = bulb.trend(points), bulb.kernel(points, points, 0.5, 0.15) + loose
        if known := [index for index, use in enumerate(self.uses) if use.lux]:
            # Within one colour a lux sensor is linear, which is what pins the camera's gamma.
            lux, own = np.array([self.uses[index].lux for index in known]), points[known]
            doubt = 0.3**2 * np.exp(-distances(own[:, :2], own[:, :2]) / 0.3) + np.diag(0.01**2 + (0.3 / lux) ** 2)
            seen = np.log(lux / own[:, 1]) - mean[known]
            gain = covariance[:, known] @ np.linalg.inv(covariance[np.ix_(known, known)] + doubt + 9)
            mean, covariance = mean + gain @ (seen - seen.mean()), covariance - gain @ covariance[known]
        misses = 2 * len(self.colors()[0])
        return np.r_[mean, np.zeros(misses)], block_diag(covariance, COLOR_ERROR**2 * np.eye(misses))

    def measured(self, found: Floats) -> Lamp:
        logs, misses, points = found[: len(self.uses)], found[len(self.uses) :].reshape(-1, 2), self.points()
        known = [index for index, use in enumerate(self.uses) if use.level]
        colors, which = self.colors()
        lux = np.array([use.lux or 0 for use in self.uses])
        # Bright readings count for more, since a sensor rounds to its count.
        weights = 1 / (0.01**2 + (0.3 / np.maximum(lux, 1e-9)) ** 2)
        ratios = np.log(np.maximum(lux, 1e-9) / points[:, 1]) - logs
        metered = np.unique(which[lux > 0])
        means = (np.bincount(which, weights * ratios) / np.bincount(which, weights))[metered, None]
        return Lamp(
            prefix=self.prefix,
            uses=self.uses,
            bulb=Bulb.fit(points[known], logs[known]) if known else None,
            misses=Smoother(points=colors.tolist(), values=misses.tolist()),
            per_lux=Smoother(points=colors[metered].tolist(), values=means.tolist()) if len(metered) else None,
        )

    def beyond_colors(self, setting: Values) -> str | None:
        hull = cv2.convexHull(np.array([use.xy for use in self.uses], np.float32))
        if cv2.pointPolygonTest(hull, _xy(setting, self.prefix), True) >= -NEAR_COLOR:
            return None
        return f"{self.prefix}color {color_of(setting, self.prefix)} lies outside the captured colours"

    def light(self, xy: tuple[float, float], levels: Floats) -> Floats:
        if not self.bulb:
            raise InvalidError(f"{self.prefix}level: the capture recorded no level; give lux")
        return np.exp(self.bulb.log_light(np.c_[np.tile(xy, (len(levels), 1)), levels / 100]))

    def lux_per_light(self, xy: tuple[float, float]) -> float:
        if not self.per_lux:
            raise InvalidError("lux: the capture has no lux reading of each lamp alone; give level")
        return float(np.exp(self.per_lux.at(np.array(xy))[0]) * xy[1])


class Lamps(Stored):
    kind: Literal["lamps"] = "lamps"
    lamps: list[Lamp] = Field(max_length=MOST_LIGHTS // 3)
    exposure: str | None
    """The name of the camera's own factor."""
    exposures_us: list[PositiveFloat] = Field(min_length=1, max_length=MOST_SETTINGS)
    room_lux: float
    saw_room: bool
    reference: Values

    @classmethod
    def of(cls, readings: list[Reading], exposure: str | None) -> Lamps:
        settings = [each.setting for each in readings]
        prefixes = sorted({name.removesuffix(quantity(name)) for s in settings for name in s if name != exposure})
        lit = [[prefix for prefix in prefixes if _is_lit(setting, prefix)] for setting in settings]
        dark = [each.lux for each, on in zip(readings, lit, strict=True) if not on and each.lux is not None]
        room_lux = float(np.mean(dark)) if dark else 0.0

        def use(shot: int, prefix: str) -> Use:
            each = readings[shot]
            level = each.setting.get(f"{prefix}level", None if prefix else each.level_set)
            lux = float(each.lux or each.setting.get("lux", 0)) - room_lux if len(lit[shot]) == 1 else 0
            return Use(shot=shot, xy=_xy(each.setting, prefix), level=level, lux=lux if lux > 0.05 else None)

        lamps = [
            Lamp(prefix=prefix, uses=uses)
            for prefix in prefixes
            if (uses := [use(shot, prefix) for shot, on in enumerate(lit) if prefix in on])
        ]
        exposures = [float(setting.get(exposure or "", 1)) for setting in settings]
        return cls(
            lamps=lamps,
            exposure=exposure,
            exposures_us=exposures,
            room_lux=room_lux,
            saw_room=not all(lit),
            reference=_usual(settings, lit),
        )

    @property
    def factors(self) -> list[str]:
        names = [self.exposure] if self.exposure else []
        for lamp in self.lamps:
            names += [lamp.prefix + name for name in ("color", "hue", "saturation", *["level"] * bool(lamp.bulb))]
            names += [] if lamp.prefix else ["paper_hue", *["lux"] * bool(lamp.per_lux)]
        return names

    def unknowns(self) -> Unknowns:
        priors = [lamp.prior() for lamp in self.lamps]
        uses = [([use.shot for use in lamp.uses], lamp.points()[:, :2], lamp.colors()[1]) for lamp in self.lamps]
        exposures = np.array(self.exposures_us)[:, None] / np.median(self.exposures_us)

        def amounts(found: Floats) -> Floats:
            rows, start = np.zeros((len(exposures), 1 + 3 * len(uses))), 0
            rows[:, 0] = 1
            for index, ((shots, xy, which), (mean, _)) in enumerate(zip(uses, priors, strict=True)):
                own, start = found[start : start + len(mean)], start + len(mean)
                given = _rgb(xy + own[len(shots) :].reshape(-1, 2)[which])
                rows[shots, 1 + 3 * index : 4 + 3 * index] = np.exp(own[: len(shots), None]) * given
            return np.broadcast_to(rows * exposures, (3, *rows.shape))

        # Until shots say otherwise, a channel sees mostly its own part of the light, and the room is dim.
        shapes = []
        for own in np.eye(3) * 0.85 + 0.05:
            alike = np.r_[0.01 if uses else 1, np.tile(own, len(uses))]
            apart = block_diag([[0.01**2]], *[0.3 * np.outer(own, own) + 0.1**2 * np.eye(3)] * len(uses))
            shapes.append(np.outer(alike, alike) + apart)
        mean = np.concatenate([[], *(mean for mean, _ in priors)])
        covariance = block_diag(np.zeros((0, 0)), *(each for _, each in priors))
        colorful = len({use.xy for lamp in self.lamps for use in lamp.uses}) > 1
        return Unknowns(amounts, mean, covariance, np.array(shapes), colorful)

    def measured(self, found: Floats, channels: list[Channel]) -> tuple[Lamps, list[Channel]]:
        ends = np.cumsum([len(lamp.uses) + 2 * len(lamp.colors()[0]) for lamp in self.lamps], dtype=int)
        lamps = [lamp.measured(own) for lamp, own in zip(self.lamps, np.split(found, ends), strict=False)]
        return self.model_copy(update={"lamps": lamps}), channels

    def amounts(self, setting: Values) -> Floats:
        """Lights × channels."""
        setting, row = self._completed(setting), [1.0]
        for lamp, light in zip(self.lamps, self._lights(setting), strict=True):
            xy = np.array(_xy(setting, lamp.prefix))
            row += list(light * _rgb(xy + (lamp.misses.at(xy) if lamp.misses else 0)))
        return np.outer(row, np.full(3, self._exposure_us(setting) / np.median(self.exposures_us)))

    def extrapolation(self, setting: Values) -> str | None:
        setting = self._completed(setting)
        lit = [lamp for lamp in self.lamps if _is_lit(setting, lamp.prefix)]
        reasons = [self._beyond_amounts(lamp, setting) or lamp.beyond_colors(setting) for lamp in lit]
        low, high = min(self.exposures_us), max(self.exposures_us)
        if not low <= self._exposure_us(setting) <= high:
            return f"{self.exposure} = {self._exposure_us(setting):g} is outside the captured {low:g} to {high:g}"
        if not lit and not self.saw_room:
            return "the room was never captured with the lamp off"
        return next(filter(None, reasons), None)

    def _beyond_amounts(self, lamp: Lamp, setting: Values) -> str | None:
        levels, xy = [use.level for use in lamp.uses if use.level], _xy(setting, lamp.prefix)
        name = "lux" if "lux" in setting and not lamp.prefix else f"{lamp.prefix}level"
        if name != "lux" and levels:
            low, high, asked = min(levels), max(levels), float(setting[name])
        else:
            asked = self._lights(setting)[0]
            lux = np.array([use.lux or 0 for use in lamp.uses])
            lights = lamp.light(xy, np.array(levels)) if levels else lux / lamp.lux_per_light(xy)
            # The rig itself hits a lux only to within a few percent.
            low, high = float(lights.min()) * 0.95, float(lights.max()) * 1.05
        if low <= asked <= high:
            return None
        captured = f"levels, {min(levels):.3g} to {max(levels):.3g} %" if levels else "lux"
        return f"{name} = {float(setting[name]):g} is outside the captured {captured}"

    def _exposure_us(self, setting: Values) -> float:
        return float(setting.get(self.exposure or "", 1))

    def _lights(self, setting: Values) -> list[float]:
        """Each lamp's X + Y + Z."""
        colors, lights = [_xy(setting, lamp.prefix) for lamp in self.lamps], []
        for lamp, xy in zip(self.lamps, colors, strict=True):
            level = setting.get(f"{lamp.prefix}level", 0)
            lights.append(float(lamp.light(xy, np.array([level]))[0]) if level else 0.0)
        if "lux" in setting:
            others = zip(self.lamps[1:], colors[1:], lights[1:], strict=True)
            rest = self.room_lux + sum(light * lamp.lux_per_light(xy) for lamp, xy, light in others if light)
            lights[0] = max(float(setting["lux"]) - rest, 0) / self.lamps[0].lux_per_light(colors[0])
        return lights

    def _completed(self, setting: Values) -> Values:
        given = {name: _checked(name, value) for name, value in of_the_light(setting).items()}
        if "paper_hue" in given and "hue" not in given:
            given.setdefault("color", given["paper_hue"])
        if "lux" in given and "level" in given:
            raise InvalidError("lux chooses the level; give only one of them")
        known, held = {lamp.prefix for lamp in self.lamps}, dict(self.reference)
        for name in list(given):
            own, prefix = quantity(name), name.removesuffix(quantity(name))
            if own in {"level", "lux"} and given[name] and prefix not in known:
                raise InvalidError(f"{name}: that lamp was never on in the capture, so the twin cannot render it")
            if own == "saturation" and f"{prefix}hue" not in given:
                raise InvalidError(f"{name}: this needs {prefix}hue beside it")
            if own == "hue":
                given.setdefault(f"{prefix}saturation", 100.0)
            for rival in _COLORS if own in _COLORS else {"level", "lux"} if own != "exposure_us" else ():
                held.pop(prefix + rival, None)
        return held | given


def _checked(name: str, value: float | str) -> float | str:
    try:
        return parse_value(name, value)
    except ValueError as error:
        raise InvalidError(f"{name}: {error}") from None


def _is_lit(setting: Values, prefix: str) -> bool:
    return bool(setting.get(f"{prefix}level") or (not prefix and "lux" in setting))


def _xy(setting: Values, prefix: str) -> tuple[float, float]:
    return color_of(setting, prefix).xy if {f"{prefix}color", f"{prefix}hue"} & setting.keys() else _UNSTATED


def _rgb(xy: Floats) -> Floats:
    """Linear sRGB, negative parts included, of a light whose X + Y + Z is 1."""
    return np.asarray(np.concatenate([xy, 1 - xy.sum(-1, keepdims=True)], -1) @ _TO_RGB.T)


def _usual(settings: list[Values], lit: list[list[str]]) -> Values:
    """The middle one of the whitest settings that have the first lamp alone on."""
    alone = [setting for setting, on in zip(settings, lit, strict=True) if on == [""]]
    alone = alone or [setting for setting, on in zip(settings, lit, strict=True) if on] or settings
    colors = [_xy(setting, "") for setting in alone]
    usual = max(colors, key=lambda xy: colors.count(xy) - float(np.linalg.norm(np.subtract(xy, _UNSTATED))))
    own = [setting for setting, xy in zip(alone, colors, strict=True) if xy == usual]
    own.sort(key=lambda setting: [value for _, value in sorted(setting.items()) if not isinstance(value, str)])
    return own[len(own) // 2]
