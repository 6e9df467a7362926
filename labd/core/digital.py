"""Turns a digital plan's factors into conditions, each with its patch's place in pixels."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from labd.core.classes import folded
from labd.core.conditions import crossed, distinct, limit_steps
from labd.core.distances import gaps
from labd.core.errors import InvalidError, nearest
from labd.core.factors import Value, Values, parse_number, parse_values, quantity, show, split_unit
from labd.core.outlines import AXES, centre_of, target_of
from labd.core.placing import Corners, Placement
from labd.core.plans.digital import DigitalPlan
from labd.core.scenes import CameraView
from labd.core.schema import spelling
from labd.core.setups import is_bare, without_absent_patch
from labd_drivers.colors import PRESETS

CONTROLS = ("noise", "grey")
GRID = "grid"
GRID_COLUMNS = 24
GLOBAL_SHARE, LOCAL_SHARE = 0.25, 0.2
"""A patch's usual width: of the picture's width, or of its target's diagonal."""
DERIVED = ("patch_px", "distance_px")


def _whole(typed: object, low: int, high: int) -> float:
    return float(round(parse_number(typed, low, high, "px")))


CHANGES: dict[str, Callable[[object], Value]] = {
    **dict.fromkeys(("brightness_gain", "contrast_gain", "saturation_gain"), partial(parse_number, low=0, high=20)),
    "hue_shift": partial(parse_number, low=-360, high=360, units="°|deg"),
    "lowpass": partial(_whole, low=0, high=2000),
    "lowpass_cycles": partial(parse_number, low=0, high=20_000),
    "colors": partial(_whole, low=2, high=4096),
}
PER_TRIAL = {"imitates", "imitates_step", "imitates_frame", "fitted", "extrapolated", "match_mse", *CHANGES}
PER_TRIAL |= {"patch_x", "patch_y", "patch_px"}
"""A counterpart's factors that say how a trial was made, and not which condition it stands for."""
_INSTEAD = {
    **dict.fromkeys(("level", "lux", "brightness"), "brightness_gain"),
    **dict.fromkeys(("color", "hue", "paper_hue"), "hue_shift"),
    "saturation": "saturation_gain",
    "contrast": "contrast_gain",
    "blur": "lowpass",
    "rotation": "rotation_z",
    "x": "patch_x",
    "y": "patch_y",
}


@dataclass(frozen=True)
class Canvas:
    """What a plan's words refer to."""

    view: CameraView
    size: tuple[int, int]
    aspects: dict[str, float]
    """Height over width, for each value of `patch`."""
    field_of_view: float
    lights: list[str] = field(default_factory=list)
    """A twin's factors, and what it holds of them where a condition says nothing."""
    held: Values = field(default_factory=dict)


def corners_of(values: Values, aspect: float, size: tuple[int, int], field_of_view: float) -> Corners:
    x, y, width = (float(values[name]) for name in ("patch_x", "patch_y", "patch_px"))
    turns = (float(values.get(axis, 0)) for axis in AXES)
    return Placement(x, y, width, width * aspect, *turns).corners(size, field_of_view)


def needs_objects(plan: DigitalPlan) -> bool:
    named = {spelling(name) for entry in (plan.sweep, *(plan.conditions or ())) for name in entry}
    return not named.isdisjoint({"target", "position", "patch_x", "patch_y"})


def conditions_of(plan: DigitalPlan, canvas: Canvas) -> list[Values]:
    rows = crossed(_grid("sweep", [plan.sweep], canvas), _grid("conditions", plan.conditions or [{}], canvas))
    files = [name for name in canvas.aspects if name not in CONTROLS]
    found: list[Values] = []
    for row in rows:
        if not files and "patch" not in row and (stray := row.keys() - without_absent_patch(row | {"patch": "none"})):
            raise InvalidError(
                f'{min(stray).removesuffix("_percent")}: there is no patch; give "patches", or "patch: noise"'
            )
        for patch in [row["patch"]] if "patch" in row else ["none", "noise", *files] if files else [None]:
            values = _lit(without_absent_patch(row | {"patch": patch}) if patch else row, canvas)
            found += [values] if patch in {None, "none"} else _placed(values, canvas)
        limit_steps(len(found))
    if not all(found):  # A condition is stored as its factors, so it needs one.
        found = [{"patch": "none"} | row for row in found]
    used = {str(row.get("patch")) for row in found} & canvas.aspects.keys()
    if not used.isdisjoint(CONTROLS) and np.ptp(np.log([canvas.aspects[name] for name in used])) > 0.03:
        raise InvalidError("patches: these differ in shape, so no one control serves; give each its own run")
    return _with_distances(distinct(found), canvas)


def _grid(where: str, entries: list[dict[str, Any]], canvas: Canvas) -> list[Values]:
    rows: list[Values] = []
    for number, entry in enumerate(entries, 1):
        axes: dict[str, list[Value]] = {}
        for typed, given in entry.items():
            try:
                name, values = _axis(typed, given, canvas)
                if name in axes:
                    raise ValueError("this is given twice; keep one")
                axes[name] = values
            except ValueError as error:
                place = f"{where}.{number}" if len(entries) > 1 else where
                raise InvalidError(f"{place}.{typed[:100]}: {error}") from None
        limit_steps(len(rows) + math.prod(map(len, axes.values())))
        rows += [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    return rows


def _axis(typed: str, given: object, canvas: Canvas) -> tuple[str, list[Value]]:
    name, view, lights = spelling(typed), canvas.view, {spelling(each): each for each in canvas.lights}
    if name == "exposure_us":
        name = next((each for each in lights if quantity(each) == name), name)
    if name in lights:
        return lights[name].replace("paper_hue", "color"), parse_values(name, given)
    if name == "size":
        return _sizes(parse_values(name, given, str), canvas)
    objects = [word for each in view.objects for word in (each.label, each.name) if word]
    parsers: dict[str, Callable[[object], Value]] = {
        "patch": partial(_one_of, ["none", *canvas.aspects]),
        "target": partial(_one_of, objects),
        "position": partial(_one_of, [GRID, *view.places]),
        "patch_x": partial(_coordinate, canvas.size[0]),
        "patch_y": partial(_coordinate, canvas.size[1]),
        "size_percent": partial(parse_number, low=0.01, high=100, units="%"),
        **dict.fromkeys(AXES[:2], partial(parse_number, low=-90, high=90, units="°|deg")),
        "rotation_z": partial(parse_number, low=-360, high=360, units="°|deg"),
        **CHANGES,
    }
    if name in _INSTEAD:
        of_lamp = "; for the lamp's own, use a twin" if name in {"level", "lux", "color", "hue", "paper_hue"} else ""
        raise ValueError(f'the digital factor is "{_INSTEAD[name]}"{of_lamp * (not lights)}')
    if name not in parsers:
        raise ValueError(f"unknown factor: {nearest(name, ['size', *parsers, *lights])}")
    return name, parse_values(name, given, parsers[name])


def _one_of(known: list[str], typed: object) -> str:
    word = "none" if is_bare({"": str(typed).lower()}) else folded(str(typed)).replace("gray", "grey")
    if found := next((each for each in known if folded(each).replace("gray", "grey") == word), None):
        return found
    raise ValueError(f'there is no "{str(typed)[:100]}": {nearest(word, dict.fromkeys(known))}')


def _coordinate(side: int, typed: object) -> float:
    if split_unit(typed)[1] == "%":
        return round(parse_number(typed, 0, 100, "%") * side / 100, 2)
    if 0 < (pixels := parse_number(typed, 0, side, "px")) < 1:
        raise ValueError(f'this is in pixels; write "{pixels * 100:g}%" for a share of the picture')
    return pixels


def _sizes(typed: list[Value], canvas: Canvas) -> tuple[str, list[Value]]:
    """A bare number is in centimetres, as in a physical run. A share has a column of its own."""
    units = {split_unit(each)[1] or "cm" for each in typed}
    if len(units) > 1 or not units < {"cm", "%", "px"}:
        raise ValueError("give the sizes all in cm, all in % of the picture's width, or all in px")
    if units != {"cm"}:
        whole = 100 if units == {"%"} else canvas.size[0]
        return "size_percent", [round(parse_number(each, 0.01, whole, "%|px") * 100 / whole, 6) for each in typed]
    if not canvas.view.pixels_per_cm:
        raise ValueError('this is in cm, and the scale is not known; give pixels_per_cm, or a share such as "25%"')
    if bare := [each for each in typed if not split_unit(each)[1] and parse_number(each, 0, math.inf) <= 1]:
        raise ValueError(f'write "{bare[0]}cm" if you mean it, or "{float(bare[0]) * 100:g}%" of the picture\'s width')
    widest = round(canvas.size[0] / canvas.view.pixels_per_cm, 2)
    return "size", [parse_number(each, 0.01, widest, "cm") for each in typed]


def _lit(values: Values, canvas: Canvas) -> Values:
    """With the twin's light, as a physical run would hold it."""
    rivals = {"lux": ["level"], "level": ["lux"], "hue": ["color"], "color": ["hue", "saturation"]}
    replaced = {name.removesuffix(quantity(name)) + each for name in values for each in rivals.get(quantity(name), ())}
    if both := replaced & values.keys():
        raise InvalidError(f"{min(both)}: give either level or lux, and either color or hue")
    # A twin of photos holds every lamp off. With none set, it takes a middling photo's light.
    if any(canvas.held.values()) or values.keys() & canvas.held.keys():
        values = {name: value for name, value in canvas.held.items() if name not in replaced} | values
    values = {name.removesuffix("hue") + "saturation": 100.0 for name in values if quantity(name) == "hue"} | values
    preset = PRESETS.get(str(values.get("color")))
    return values | {"paper_hue": float(preset.paper_hue)} if preset else values


def _placed(values: Values, canvas: Canvas) -> Iterator[Values]:
    (width, height), view, target = canvas.size, canvas.view, target_of(values, canvas.view)
    if values.keys() >= {"size", "size_percent"}:
        raise InvalidError("size: this is given twice; keep one")
    if "size" in values:
        side = float(values["size"]) * (view.pixels_per_cm or 0)
    elif "size_percent" in values or not target or {"position", "patch_x", "patch_y"} & values.keys():
        values = {"size_percent": 100 * GLOBAL_SHARE} | values
        side = float(values["size_percent"]) * width / 100
    else:
        side = LOCAL_SHARE * math.dist(target.box[:2], target.box[2:])
    values = values | {"patch_px": round(side, 3)}
    if "position" in values and {"patch_x", "patch_y"} & values.keys():
        raise InvalidError('position: give either this, or "patch_x" and "patch_y"')
    if values.get("position") != GRID:
        x, y = centre_of(values, view) or (width / 2, height / 2)
        yield {"patch_x": round(x, 2), "patch_y": round(y, 2)} | values
        return
    # The patch stays wholly in the picture, and its corner on a whole pixel.
    tall = min(side * canvas.aspects[str(values["patch"])], height)
    columns = GRID_COLUMNS if side < width else 1
    rows = min(round((height - tall) * (GRID_COLUMNS - 1) / max(width - side, 1)) + 1, 2 * GRID_COLUMNS)
    for top, left in itertools.product(np.linspace(0, height - tall, rows), np.linspace(0, width - side, columns)):
        yield values | {"patch_x": round(int(left) + side / 2, 2), "patch_y": round(int(top) + tall / 2, 2)}


def _with_distances(rows: list[Values], canvas: Canvas) -> list[Values]:
    """Also proves that every patch can be placed."""
    placed = [row for row in rows if "patch_px" in row]
    corners = [corners_of(row, canvas.aspects[show(row["patch"])], canvas.size, canvas.field_of_view) for row in placed]
    targets = {name: target_of({"target": name}, canvas.view) for name in {row.get("target", "") for row in placed}}
    aimed = [(index, own.box) for index, row in enumerate(placed) if (own := targets[row.get("target", "")])]
    if aimed:
        indices, boxes = zip(*aimed, strict=True)
        if (found := gaps(np.array(corners)[list(indices)], np.array(boxes))).any():
            for index, gap in zip(indices, found.round(2).tolist(), strict=True):
                placed[index]["distance_px"] = gap
    return rows
