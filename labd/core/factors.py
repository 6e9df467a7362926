"""What a factor may be called, and the values that one entry of a plan stands for."""

import math
import re
from collections.abc import Callable
from typing import Literal

from pydantic import Field

from labd.core.colors import parse_color
from labd.core.errors import TooLargeError, nearest
from labd.core.schema import Choice, Schema, respell, spelling, validate
from labd_drivers.colors import PRESETS

MAX_STEPS = 100_000
Value = float | str
Values = dict[str, Value]

RESERVED = frozenset(
    """rig run name kind simulated trial step repeat placement setup reference role status reason verified_by started_at
    level_set lux_measured lux_uncorrected room_lux settle_s readings controls frame camera captured_at sha256
    luma clipped detector label confidence x1 y1 x2 y2 object iou boxes map50 map time_s file frame_width frame_height
    scene frames mean std detection_rate units unit ci_low ci_high labelled map50_std map_std control control_mean
    segment ap50 ap control_ci_low control_ci_high
    physical digital difference discrepancy method measure condition fitted extrapolated
    format columns partial limit offset threshold iou_threshold by tag""".split()  # noqa: SIM905
)
"""The tables' fixed columns, and the other parameters of a query."""

_BY_PAPER_HUE = {preset.paper_hue: preset for preset in PRESETS.values()}


class Range(Schema):
    start: float = Field(alias="from")
    to: float
    count: int = Field(ge=2, le=10_000)
    scale: Choice[Literal["linear", "log"]] = "linear"

    def values(self) -> list[float]:
        shares = [index / (self.count - 1) for index in range(self.count)]
        if self.scale == "linear":
            return [round(self.start + (self.to - self.start) * share, 4) for share in shares]
        if min(self.start, self.to) <= 0:
            raise ValueError("a log scale needs both ends above 0")
        return [round(self.start * (self.to / self.start) ** share, 4) for share in shares]


def parse_number(typed: object, low: float, high: float, units: str = "") -> float:
    text = re.sub(rf"\s*(?:{units})$", "", str(typed).strip().lower())
    try:
        number = float(text)
    except ValueError:
        hint = "; write a list as [25, 50], and a fraction with a point" if re.search("[,; ]", text) else ""
        raise ValueError(f'"{text[:100]}" is not a number{hint}') from None
    if not low <= number <= high:
        raise ValueError(f"{text} is outside {low:g} to {high:g}")
    return number + 0.0  # Not -0.0.


def parse_percent(typed: object) -> float:
    return 0.0 if spelling(typed) == "off" else parse_number(typed, 0, 100, "%")


def _paper_hue(typed: object) -> str:
    hue = parse_number(typed, 0, 360, "°|deg")
    if hue not in _BY_PAPER_HUE:
        closest = min(_BY_PAPER_HUE, key=lambda known: abs(known - hue))
        raise ValueError(f"{hue:g} is not one of the patch paper's 20 hues: did you mean {closest}?")
    return _BY_PAPER_HUE[int(hue)].name


def _exposure(typed: object) -> float:
    return float(round(parse_number(typed, 1, 1e8, "us|µs")))


def _free(typed: object) -> Value:
    if isinstance(typed, dict | list):
        raise ValueError("a value must be a word or a number")
    if isinstance(typed, int | float) and not isinstance(typed, bool) and math.isfinite(typed):
        return float(typed)
    text = str(typed).strip()
    if not 0 < len(text) <= 200:
        raise ValueError("a value must have 1 to 200 characters")
    return text.lower() if isinstance(typed, bool) or text.lower() in {"none", "no", "off"} else text


PARSERS: dict[str, Callable[[object], Value]] = {
    "level": parse_percent,
    "lux": lambda typed: parse_number(typed, 0.01, 1e6, "lx|lux"),
    "color": lambda typed: str(parse_color(typed)),
    "paper_hue": _paper_hue,
    "hue": lambda typed: parse_number(typed, 0, 360, "°|deg"),
    "saturation": parse_percent,
    "exposure_us": _exposure,
}
"""By the part of a factor's name after its device. Any other factor is set by hand, and takes any word or number."""


def quantity(factor: str) -> str:
    return factor.rpartition(".")[2]


def parse_value(factor: str, typed: object) -> Value:
    return PARSERS.get(quantity(factor), _free)(typed)


def parse_values(factor: str, typed: object, parse: Callable[[object], Value] | None = None) -> list[Value]:
    """One value, a list, a range or `presets`; a list may hold ranges too."""
    if typed is None or typed == []:
        raise ValueError("no value is given")
    items: list[object] = []
    for item in typed if isinstance(typed, list) else [typed]:
        items += _written_out(factor, item)
        if len(items) > MAX_STEPS:
            raise TooLargeError(f"{factor} has more values than the {MAX_STEPS:,} steps that a plan may have")
    values = [parse(item) if parse else parse_value(factor, item) for item in items]
    seen = set()
    for value in values:
        if show(value).lower() in seen:
            raise ValueError(f"{show(value)} is listed twice; use repeats to measure it again")
        seen.add(show(value).lower())
    fractions = quantity(factor) in {"level", "saturation"} and 0 < max(map(float, values)) <= 1
    if fractions and not any("%" in str(item) for item in items):
        raise ValueError('this is in percent, so 1 is almost nothing: write 100 for full, or "1%" if you mean it')
    return values


def _written_out(factor: str, item: object) -> list[object]:
    if quantity(factor) in {"color", "paper_hue"} and spelling(item) == "presets":
        return list(PRESETS if quantity(factor) == "color" else _BY_PAPER_HUE)
    if isinstance(item, dict) and (quantity(factor) != "color" or "from" in respell(item)):
        return _range(respell(item))
    return [item]


def _range(fields: dict[str, object]) -> list[object]:
    """Its ends may have a unit, as in `{from: 10%, to: 30%, count: 5}`."""
    ends = {end: split_unit(fields[end]) for end in ("from", "to") if end in fields}
    if len(units := {unit for _, unit in ends.values()} - {""}) > 1:
        raise ValueError("give both ends of a range in one unit")
    values = validate(Range, fields | {end: number for end, (number, _) in ends.items()}).values()
    return [f"{value}{unit}" for unit in units for value in values] or list(values)


def split_unit(typed: object) -> tuple[str, str]:
    text = str(typed).strip().lower()
    found = re.fullmatch(r"(.*[0-9.]) ?([%°]|[a-zµ]+)", text)
    return (found[1], found[2]) if found else (text, "")


def check_manual_name(name: str) -> None:
    if name in RESERVED:
        raise ValueError(f'"{name}" is a column of the result tables; give the factor another name')
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
        raise ValueError("a factor's name has up to 40 letters, digits and _, and starts with a letter")


def unknown_factor(name: str, known: list[str]) -> ValueError:
    name = {"brightness": "level", "temperature": "color", "kelvin": "color"}.get(name, name)
    return ValueError(f'unknown factor: {nearest(name, known)} (one that a person sets goes under "manual")')


def show(value: Value) -> str:
    return value if isinstance(value, str) else f"{value:.10g}"


def describe(values: Values) -> str:
    return ", ".join(f"{name} = {show(value)}" for name, value in values.items())
