"""Turns a physical plan into its conditions and the order of its steps."""

import itertools
import math
import random
from dataclasses import dataclass
from typing import Any

from labd.core.errors import InvalidError, TooLargeError, nearest
from labd.core.factors import (
    MAX_STEPS,
    PARSERS,
    Values,
    check_manual_name,
    describe,
    parse_values,
    quantity,
    unknown_factor,
)
from labd.core.plans.rig import PhysicalPlan
from labd.core.schema import spelling
from labd.core.setpoints import prefixes
from labd.core.settings import Reference
from labd.core.setups import without_absent_patch
from labd_drivers.colors import PRESETS

LIGHT_FACTORS = ("level", "color", "paper_hue", "hue", "saturation")


@dataclass(frozen=True)
class RigShape:
    """What a plan needs to know of a rig. With no lights, a person sets the lamp."""

    lights: list[str]
    exposures_us: dict[str, int]
    has_sensor: bool
    reference: Reference


@dataclass(frozen=True)
class Condition:
    values: Values
    """Every factor, held and manual ones too."""
    manual: frozenset[str] = frozenset()

    @property
    def setup(self) -> Values:
        return {name: value for name, value in self.values.items() if name in self.manual}


@dataclass(frozen=True, slots=True)
class Step:
    number: int
    """From 1, in the order in which they are tried."""
    condition: int
    """An index into the run's conditions."""
    repeat: int = 1
    placement: int = 1
    setup: int = 1
    """Steps with the same number here are done without a person's help."""


@dataclass(frozen=True)
class Design:
    conditions: list[Condition]
    steps: list[Step]

    @classmethod
    def once(cls, conditions: list[Condition]) -> Design:
        """Each condition once, in the order given."""
        limit_steps(len(conditions))
        return cls(conditions, [Step(index + 1, index) for index in range(len(conditions))])


def design(plan: PhysicalPlan, rig: RigShape, seed: int) -> Design:
    for camera in plan.cameras or []:
        if camera not in rig.exposures_us:
            raise InvalidError(f'cameras: unknown camera "{camera[:100]}": {nearest(camera, rig.exposures_us)}')
    names = _Names(rig, plan.cameras or list(rig.exposures_us))
    swept = crossed(_grid("sweep", [plan.sweep], names), _grid("conditions", plan.conditions or [{}], names))
    setups = _grid("manual", plan.manual if isinstance(plan.manual, list) else [plan.manual], names)
    setups = distinct([without_absent_patch(setup) for setup in setups])

    groups: dict[tuple[Any, ...], list[int]] = {}
    conditions: list[Condition] = []
    for values in crossed(setups, swept):
        held = _completed(values, names)
        # With no light to command, the light's factors fall to the person too.
        condition = Condition(held, frozenset(name for name in held if not names.automatic(name)))
        groups.setdefault(_key(condition.setup), []).append(len(conditions))
        conditions.append(condition)
    if len(distinct([condition.values for condition in conditions])) < len(conditions):
        raise InvalidError("conditions: the same condition is listed twice; use repeats to measure it again")
    limit_steps(len(conditions) * plan.repeats * plan.placements)

    shuffler = random.Random(seed)
    steps: list[Step] = []
    blocks = itertools.product(range(1, plan.placements + 1), groups.values())
    for setup, (placement, members) in enumerate(blocks, 1):
        for repeat in range(1, plan.repeats + 1):
            # Each repeat is a whole pass, so that a run that is cut short still covers its conditions evenly.
            order = shuffler.sample(members, len(members)) if plan.order == "shuffled" else members
            steps += [
                Step(number, index, repeat, placement, setup) for number, index in enumerate(order, len(steps) + 1)
            ]
    return Design(conditions, steps)


def declared_setup(typed: dict[str, Any], rig: RigShape) -> Values:
    """Manual factors with one value each, as a plan would have read them."""
    setups = _grid("manual", [typed], _Names(rig, list(rig.exposures_us)))
    if len(setups) > 1:
        raise InvalidError("give each factor one value")
    return without_absent_patch(setups[0])


class _Names:
    """Resolves the factor names of one rig."""

    def __init__(self, rig: RigShape, cameras: list[str]) -> None:
        self.rig = rig
        self.cameras = cameras
        self.prefixes = list(prefixes(rig.lights).values()) or [""]
        self.known = [prefix + factor for prefix in self.prefixes for factor in LIGHT_FACTORS]
        self.known += ["lux", *(f"{camera}.exposure_us" for camera in cameras)]

    def automatic(self, name: str) -> bool:
        return name in self.known and (bool(self.rig.lights) or quantity(name) == "exposure_us")

    def resolve(self, typed: str, manual: bool) -> str:
        name = spelling(typed)
        if self.rig.lights:
            name = name.removeprefix(f"{self.rig.lights[0]}.")
        if name == "exposure_us" and len(self.cameras) == 1:
            name = f"{self.cameras[0]}.{name}"
        if name == "lux" and not self.rig.has_sensor:
            raise ValueError("this rig has no lux sensor; use level")
        if manual and self.automatic(name):
            raise ValueError('labd sets this itself; put it under "sweep"')
        if name not in self.known:
            if not manual or name in PARSERS:
                raise unknown_factor(name, self.known)
            check_manual_name(name)
        return name


def _grid(where: str, entries: list[dict[str, Any]], names: _Names) -> list[Values]:
    rows: list[Values] = []
    for number, entry in enumerate(entries or [{}], 1):
        axes = {}
        for typed, given in entry.items():
            try:
                name = names.resolve(typed, manual=where == "manual")
                axis = name.replace("paper_hue", "color")
                if axis in axes:
                    raise ValueError(f"{axis} is given twice; keep one")
                axes[axis] = parse_values(name, given)
            except ValueError as error:
                place = f"{where}.{number}" if len(entries) > 1 else where
                raise InvalidError(f"{place}.{typed[:100]}: {error}") from None
        limit_steps(len(rows) + math.prod(len(values) for values in axes.values()))
        rows += [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    return rows


def crossed(outer: list[Values], inner: list[Values]) -> list[Values]:
    limit_steps(len(outer) * len(inner))
    if both := set().union(*outer) & set().union(*inner):
        raise InvalidError(f'{both.pop()}: this is in two of "sweep", "conditions" and "manual"; keep one')
    return [first | second for first in outer for second in inner]


def _completed(given: Values, names: _Names) -> Values:
    """Adds the factors that the plan holds without naming them."""
    values = dict(given)
    reference = names.rig.reference
    if "lux" in values and "level" in values:
        raise InvalidError(f"{describe(given)}: lux chooses the level; give only one of them")
    for prefix in names.prefixes:
        level, color, hue, saturation = (prefix + factor for factor in ("level", "color", "hue", "saturation"))
        if hue in values and color in values:
            raise InvalidError(f"{hue}: give either {hue} or {color}")
        if saturation in values and hue not in values:
            raise InvalidError(f"{saturation}: this needs {hue} beside it")
        if not names.rig.lights:
            continue
        # A further light stays off unless the condition mentions it.
        wanted = not prefix or color in values or hue in values
        if prefix or "lux" not in values:
            values.setdefault(level, reference.level if wanted else 0.0)
        if hue in values:
            values.setdefault(saturation, 100.0)
        elif values.setdefault(color, reference.color) in PRESETS and not prefix:
            values["paper_hue"] = float(PRESETS[str(values[color])].paper_hue)
    for camera in names.cameras:
        values.setdefault(f"{camera}.exposure_us", float(names.rig.exposures_us[camera]))
    return values


def _key(values: Values) -> tuple[Any, ...]:
    return tuple(sorted(values.items()))


def distinct(rows: list[Values]) -> list[Values]:
    return list({_key(row): row for row in rows}.values())


def limit_steps(steps: int) -> None:
    if steps > MAX_STEPS:
        raise TooLargeError(f"this plan has at least {steps:,} steps, and the limit is {MAX_STEPS:,}; split it")
