"""Numbers as spreadsheets write them, with a decimal point or a decimal comma."""

import re
import unicodedata
from collections.abc import Iterable

_GAP = " '\N{RIGHT SINGLE QUOTATION MARK}"


def _notation(mark: str, other: str) -> re.Pattern[str]:
    # More digits than a float holds make an id, not a number.
    whole = rf"(\d{{1,15}}|[1-9]\d{{0,2}}([{other}{_GAP}]\d{{3}}){{1,4}})"
    return re.compile(rf"[-+]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d{{1,2}})?", re.ASCII)


_NOTATIONS = {".": _notation(".", ","), ",": _notation(",", ".")}


def _readings(cell: str) -> dict[str, float]:
    """The number that `cell` is under each decimal mark that it fits."""
    plain = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    return {
        mark: float(re.sub(rf"[^-+\deE{mark}]", "", plain).replace(mark, ".")) + 0.0
        for mark, notation in _NOTATIONS.items()
        if notation.fullmatch(plain) and not any(map(_is_raised, cell))
    }


def _is_raised(character: str) -> bool:
    """Normalising would make 103 of ten cubed."""
    return unicodedata.category(character) == "No"


def is_number(cell: str) -> bool:
    return bool(_readings(cell))


def decimal_marks(cells: Iterable[str], delimiter: str) -> set[str]:
    """Those that the sheet's numbers prove. Failing that, a comma between cells speaks for the point."""
    proven = {mark for cell in set(cells) if len(readings := _readings(cell)) == 1 for mark in readings}
    return proven or ({"."} if delimiter == "," else set())


def read_number(cell: str, marks: set[str]) -> float:
    readings = _readings(cell)
    if len(set(readings.values())) == 1:
        return next(iter(readings.values()))
    # One hand-typed cell may break the sheet's habit, so a mark is never taken for a thousands separator on that alone.
    if len(marks) == 1 and (mark := next(iter(marks))) in cell:
        return readings[mark]
    small, large = sorted(readings.values())
    raise ValueError(f'"{cell}" could be {small:g} or {large:g}; write {large:.0f}, or {cell}0 for the fraction')
