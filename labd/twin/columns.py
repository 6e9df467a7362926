"""The light of a set of photos: a column for each lamp, with how much of it each photo had."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat

from labd.core.errors import InvalidError, nearest
from labd.core.factors import Values, show
from labd.twin.adjusting import Unknowns
from labd.twin.numbers import MOST_LIGHTS, MOST_SETTINGS, Floats, Stored
from labd.twin.pixels import Channel
from labd.twin.smoothing import Smoother

CAPTION_ERROR, TINT_ERROR = 0.15, 0.02
"""How far a photo's stated amounts, and its white balance, are expected to be off."""
MOST_KNOTS = 12


def _tells_the_room(rows: Floats) -> bool:
    """With no dark photo, it takes mixes that set the room apart from the lamps, and one to spare for the curve.

    One column alone may be an exposure, which scales the room too.
    """
    alone, with_room = (np.linalg.matrix_rank(each, rtol=1e-3) for each in (rows, np.c_[rows, np.ones(len(rows))]))
    return bool(1 < rows.shape[1] < MOST_LIGHTS and alone < with_room < len(rows))


class Columns(Stored):
    kind: Literal["columns"] = "columns"
    names: list[str] = Field(min_length=1, max_length=MOST_LIGHTS)
    units: list[PositiveFloat]
    """Each column's typical amount."""
    captured: list[list[float]] = Field(min_length=1, max_length=MOST_SETTINGS)
    """In those units."""
    reference: dict[str, float]
    room: bool
    """Whether there is one more light, always on."""
    errors: Smoother | None = None
    """The logarithm of each channel's true light over the stated."""
    knots: list[float] = Field([], max_length=MOST_KNOTS)
    """For one light alone, logarithms of amounts that each have a response of their own, blended in between. In an
    exposure series, flare, a camera's local processing and a creeping tripod make near photos more alike than far."""

    @classmethod
    def of(cls, settings: list[Values]) -> Columns:
        names = list(dict.fromkeys(name for setting in settings for name in setting))
        stated = np.array([[cls.amount(setting, name, 0) for name in names] for setting in settings])
        if not (lit := stated.max(0) > 0).any():
            raise InvalidError("no photo has any light; give the amount of each lamp, or the exposure time")
        names, stated = [name for name, on in zip(names, lit, strict=True) if on], stated[:, lit]
        units = np.array([np.exp(np.log(column[column > 0]).mean()) for column in stated.T])
        held = {name: float(own[0]) if np.ptp(own) == 0 else 0.0 for name, own in zip(names, stated.T, strict=True)}
        if len(names) == 1:
            held = {names[0]: float(np.sort(stated[:, 0])[len(stated) // 2])}
        room = not stated.any(1).all() or _tells_the_room(stated / units)
        return cls(names=names, units=units.tolist(), captured=(stated / units).tolist(), reference=held, room=room)

    @staticmethod
    def amount(setting: Values, name: str, default: float) -> float:
        value = setting.get(name, default)
        if isinstance(value, str) or not (math.isfinite(value) and 0 <= value <= 1e12):
            raise InvalidError(f'{name}: "{show(value)[:100]}" is no amount of light; give a number, 0 or more')
        return float(value)

    @property
    def factors(self) -> list[str]:
        return self.names

    def unknowns(self) -> Unknowns:
        stated, count = np.array([self._with_room(row) for row in self._rows]), len(self.captured)
        # Amounts are taken to be right on the whole, or the camera's gamma could be anything.
        trend = np.c_[np.ones(count), np.log(stated.sum(1))]
        scatter = np.eye(count) * (1 + 1e-5) - trend @ np.linalg.pinv(trend, 1e-3)
        return Unknowns(
            lambda errors: np.exp(errors.reshape(3, -1, 1)) * stated,
            np.zeros(3 * count),
            np.kron(CAPTION_ERROR**2 + TINT_ERROR**2 * np.eye(3), scatter),
            np.array([0.8 + 0.2 * np.eye(stated.shape[1])] * 3),
            len(self.names) > 1,
        )

    def measured(self, found: Floats, channels: list[Channel]) -> tuple[Columns, list[Channel]]:
        places = [self._place(row).tolist() for row in self._rows]
        done = self.model_copy(update={"errors": Smoother(points=places, values=found.reshape(3, -1).T.tolist())})
        if len(channels[0].shape) > 1 or len(amounts := np.unique(self._rows)) < 3:
            return done, channels
        knots = np.quantile(np.log(amounts), np.linspace(0, 1, min(len(amounts), MOST_KNOTS)))
        done = done.model_copy(update={"knots": knots.tolist()})
        blends = np.array([done._blend(row) for row in self._rows])
        shape = 1 + 0.3**2 * np.exp(-np.abs(knots[:, None] - knots) / 3)
        return done, [replace(each, amounts=each.amounts * blends, shape=shape) for each in channels]

    def amounts(self, setting: Values) -> Floats:
        """Lights × channels."""
        row = self._row(setting)
        lights = row * self._blend(row) if self.knots else self._with_room(row)
        return np.outer(lights, np.exp(self.errors.at(self._place(row))) if self.errors else np.ones(3))

    def _blend(self, row: Floats) -> Floats:
        return np.array([np.interp(np.log(row[0] + 1e-30), self.knots, own) for own in np.eye(len(self.knots))])

    def extrapolation(self, setting: Values) -> str | None:
        row, rows = self._row(setting), self._rows
        for name, unit, amount, column in zip(self.names, self.units, row, rows.T, strict=True):
            if not column.min() * 0.999 <= amount <= column.max() * 1.001:
                low, high = column.min() * unit, column.max() * unit
                return f"{name} = {amount * unit:g} is outside the photos' {low:g} to {high:g}"
        whole = self._with_room(row)
        if np.linalg.norm(whole - self._onto_span @ whole) > 0.01 * np.linalg.norm(whole):
            return "no sum or difference of the photos gives this mix of lamps, so each one's share is a guess"
        if not rows.sum(1).min() * 0.999 <= row.sum() <= rows.sum(1).max() * 1.001:
            return f"no photo had {'so much' if row.sum() > rows.sum(1).max() else 'so little'} light in all"
        return None

    @cached_property
    def _rows(self) -> Floats:
        return np.array(self.captured)

    @cached_property
    def _onto_span(self) -> Floats:
        rows = np.array([self._with_room(row) for row in self._rows])
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        return np.asarray(np.linalg.pinv(rows, 1e-3) @ rows)

    def _with_room(self, row: Floats) -> Floats:
        return np.append(row, 1) if self.room else row

    def _place(self, row: Floats) -> Floats:
        return np.asarray(np.log(row + self._rows[self._rows > 0].min() / 10) / 3)

    def _row(self, setting: Values) -> Floats:
        if not setting:  # With every lamp off there would be nothing to see.
            return np.asarray(self._rows[self._rows.sum(1).argsort(kind="stable")[len(self._rows) // 2]])
        for name, value in setting.items():
            if name not in self.names and value != 0:
                raise InvalidError(f'the twin has no light "{name[:100]}": {nearest(name, self.names)}')
        return np.asarray(
            np.divide([self.amount(setting, name, self.reference[name]) for name in self.names], self.units)
        )
