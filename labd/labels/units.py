"""The row of units that some sheets have under their header."""

import re
import unicodedata

from labd.core.errors import InvalidError
from labd.labels.numbers import is_number

_SPELLINGS = {
    "%": ("percent", "pct"),
    "deg": ("°", "degree", "degrees", "dva"),
    "lx": ("lux",),
    "s": ("sec", "second", "seconds"),
    "ms": ("msec", "milliseconds"),
    "us": ("\N{GREEK SMALL LETTER MU}s", "usec", "microseconds"),
    "px": ("pixel", "pixels"),
    "k": ("kelvin",),
    **dict.fromkeys(("mm", "cm", "m", "km", "in", "ft", "min", "h", "rad", "klx", "fc", "lm", "nm"), ()),
    **dict.fromkeys(("w", "v", "a", "ma", "hz", "g", "kg", "ev", "°c", "cd/m2"), ()),
}
_UNITS = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in (unit, *spellings)}
_FACTOR_UNITS = {"level": "%", "saturation": "%", "hue": "deg", "lux": "lx"}
_PLACEHOLDERS = {"", "-", "\N{EN DASH}", "\N{EM DASH}", "unit", "units"}
_BRACKETED = re.compile(r"[(\[](.*)[)\]]")


def parse_units_row(cells: list[str], names: list[str], key_index: int) -> dict[int, str] | None:
    """Return the known units in `cells` by column index, or None if `cells` is a row of data."""
    texts = [unicodedata.normalize("NFKC", cell).lower() for cell in cells]
    key = "".join(texts[key_index : key_index + 1])
    if (key.rstrip(":") not in _PLACEHOLDERS and not _BRACKETED.fullmatch(key)) or any(map(is_number, texts)):
        return None
    bare_texts = [text.strip("()[] ") for text in texts]
    units = {index: _UNITS[text] for index, text in enumerate(bare_texts[: len(names)]) if text in _UNITS}
    if not units and not all(text in _PLACEHOLDERS or _BRACKETED.fullmatch(text) for text in texts):
        return None
    for index, unit in units.items():
        name = names[index]
        expected_unit = _UNITS.get(name.rpartition("_")[2]) if "_" in name else _FACTOR_UNITS.get(name)
        if expected_unit not in {None, unit}:
            raise InvalidError(
                f'the column "{name}" is in {expected_unit}, but the row of units says "{cells[index]}"; '
                "convert its values, or rename the column"
            )
    return units
