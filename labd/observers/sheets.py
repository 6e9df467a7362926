"""Trials from a CSV file: labd's own, or one that was collected elsewhere."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache, partial
from typing import Any

import pandas as pd

from labd.core.errors import InvalidError, TooLargeError
from labd.core.studies import MAX_CSV_BYTES, MAX_TRIALS
from labd.labels.numbers import decimal_marks, is_number, read_number
from labd.labels.sheets import NO_NUMBER, Sheet, read_sheet
from labd.labels.text import about
from labd.observers.analysis import HUMAN, SUIT

_SEARCH = ("search", "search_time", "rt", "response_time", "reaction_time")
_PEOPLE = ("participant", "participant_id", "subject", "subject_id", "observer")
_ALIASES = {
    "participant": _PEOPLE,
    "stimulus": ("stimulus_id", "image"),
    "confidence": ("detection_probability", "p_detection"),
    "search_s": tuple(f"{name}_{unit}" for name in _SEARCH for unit in ("s", "sec", "seconds")),
    "search_ms": tuple(f"{name}_ms" for name in _SEARCH),
    "conspicuity_deg": ("conspicuity_dva", "conspicuity_degrees"),
    "error_px": ("localization_error_px", "localisation_error_px"),
    "colors_from": ("roi",),
}
_UNITLESS = {
    "search_s or search_ms": _SEARCH,
    "conspicuity_deg or conspicuity_px": ("conspicuity",),
    "error_px": ("error", "localization_error", "localisation_error"),
}
_MEASURES = ("search_s", "search_ms", "conspicuity_deg", "conspicuity_px", "error_px")
_NUMBERS = {"confidence": "%"} | {name: name.partition("_")[2] for name in _MEASURES}
"""Each with its unit."""
_FLAGS = {"true": True, "yes": True, "y": True, "1": True, "false": False, "no": False, "n": False, "0": False}
_MARKS = {"practice", "simulated", "on_target"}
"""The columns that are true or false."""
_IDENTITY = ("participant", "block", "trial", "stimulus", "search_s")
_EXAMPLE = '"participant,stimulus,confidence,search_s,conspicuity_deg,error_px"'


def read_trials(files: list[tuple[str, bytes]], factors: Collection[str], px_per_deg: float | None) -> pd.DataFrame:
    """Several files, such as one for each participant, are read as one."""
    if sum(len(data) for _, data in files) > MAX_CSV_BYTES:
        raise TooLargeError(f"the files of trials may have {MAX_CSV_BYTES // 2**20} MiB in all")
    if px_per_deg is not None and not 0 < px_per_deg < math.inf:
        raise InvalidError("px_per_deg must be above 0")
    tables: list[pd.DataFrame] = []
    seen: dict[bytes, str] = {}
    for name, data in files:
        with about(name):
            if data in seen:
                raise ValueError(f"this is the same as {seen[data]}; give each file once")
            seen[data] = name
            tables.append(table := _table(data, factors, px_per_deg, MAX_TRIALS - sum(map(len, tables))))
            table.index = pd.Index([f"{name}, line {line}" for line in table.index])
            if odd := set(table.columns.symmetric_difference(tables[0].columns)) - _MARKS:
                raise ValueError(f'only one of this and {files[0][0]} has the column "{min(odd)}"; add it to the other')
    trials = pd.concat(tables)
    for name in trials.columns.difference(list(_NUMBERS)):
        trials[name] = trials[name].eq(True) if name in _MARKS else _one_spelling(trials[name])
    _refuse_contradictions(trials)
    return trials.reset_index(drop=True)


def _table(data: bytes, factors: Collection[str], px_per_deg: float | None, room: int) -> pd.DataFrame:
    sheet = _renamed(read_sheet(data, _PEOPLE, _EXAMPLE))
    wanted = {*_IDENTITY, *_NUMBERS, *SUIT, *factors, "background", *_MARKS}
    is_confidence_in_percent = sheet.units.get(sheet.names.index("confidence")) == "%"
    rows = {}
    for line, cells in sheet.rows():
        if lacking := [name for name in ("participant", "stimulus", "confidence") if name not in cells]:
            raise ValueError(f"line {line} has no {lacking[0]}; fill it in, or delete the line")
        rows[line] = {name: cells[name] for name in wanted & cells.keys()}
        if is_confidence_in_percent:
            rows[line]["confidence"] = cells["confidence"].removesuffix("%") + "%"
        if len(rows) > room:
            raise TooLargeError(f"the files may have {MAX_TRIALS:,} trials in all")
    if not rows:
        raise ValueError(f"no row follows the header on line {sheet.header_line}; add one for each trial")
    numeric = (_digits(name, row[name]) for row in rows.values() for name in _NUMBERS if name in row)
    marks, columns = decimal_marks(numeric, sheet.delimiter), {}
    for name in filter(wanted.__contains__, sheet.names):
        flag = name in _MARKS
        read: Callable[[str], Any] = partial(_number, name, marks) if name in _NUMBERS else _flag if flag else str
        columns[name] = _column(name, rows, cache(read))
    return _in_our_units(pd.DataFrame(columns, list(rows)), px_per_deg)


def _renamed(sheet: Sheet) -> Sheet:
    """Our own name for a column wins over another's, which is then ignored."""
    names = [sheet.names[0] or "_row", *sheet.names[1:]]  # pandas and R number their rows in a column with no name.
    for ours, others in _ALIASES.items():
        given = [name for name in names if name in others]
        if ours not in names and given:
            if len(given) > 1:
                raise ValueError(f'both "{given[0]}" and "{given[1]}" could be {ours}; give one of them that name')
            names[names.index(given[0])] = ours
    for ours, others in _UNITLESS.items():
        if (given := [name for name in names if name in others]) and set(ours.split(" or ")).isdisjoint(names):
            raise ValueError(f'the column "{given[0]}" has no unit; name it {ours}')
    for needed in (["stimulus"], ["confidence"], ["search_s", "search_ms", "conspicuity_deg", "conspicuity_px"]):
        if set(needed).isdisjoint(names):
            raise ValueError(f"there is no column {' or '.join(needed)}; the header should be like {_EXAMPLE}")
    return replace(sheet, names=names, key="participant")


def _column(name: str, rows: dict[int, dict[str, str]], read: Callable[[str], Any]) -> list[Any]:
    values = []
    for line, row in rows.items():
        try:
            values.append(read(row.get(name, "")))
        except ValueError as error:
            raise ValueError(f'line {line}, column "{name}": {error}') from None
    return values


def _digits(name: str, cell: str) -> str:
    """Without the column's own unit."""
    return cell.removesuffix(_NUMBERS[name]).removesuffix("°" * (name == "conspicuity_deg")).strip()


def _number(name: str, marks: set[str], cell: str) -> float:
    if name != "confidence" and (not cell or cell.lower() in {*NO_NUMBER, "none"}):
        return math.nan
    percent = name == "confidence" and cell.endswith("%")
    if not is_number(digits := _digits(name, cell)):
        raise ValueError(f'"{cell[:100]}" is not a number')
    number = read_number(digits, marks) / (100 if percent else 1)
    if name == "confidence" and not 0 <= number <= 1:
        raise ValueError(f"{cell} is outside 0 to 1; write a percentage with its % sign")
    if not 0 <= number <= 1e9:
        raise ValueError(f"{cell} cannot have been measured; leave the cell empty if there was no response")
    return number


def _flag(cell: str) -> bool:
    if cell and cell.lower() not in _FLAGS:
        raise ValueError(f'"{cell[:100]}" is neither true nor false')
    return _FLAGS.get(cell.lower(), False)


def _in_our_units(table: pd.DataFrame, px_per_deg: float | None) -> pd.DataFrame:
    if "search_s" not in table and "search_ms" in table:
        table["search_s"] = table.search_ms / 1000
    if "search_s" in table and ((median_s := table.search_s.median()) < 0.05 or median_s > 100):
        raise ValueError(f"the median search would be {median_s:g} s; name the column search_s or search_ms, as it is")
    if "conspicuity_deg" not in table and "conspicuity_px" in table:
        if px_per_deg is None:
            raise ValueError("conspicuity is in pixels; say how many make a degree, with px_per_deg (--px-per-deg)")
        table["conspicuity_deg"] = table.conspicuity_px / px_per_deg
    return table.drop(columns=["search_ms", "conspicuity_px"], errors="ignore")


def _one_spelling(column: pd.Series[str]) -> pd.Series[str]:
    """`P1` and `p1` are one participant, and `1` and `1.0` one stimulus."""

    def folded(cell: str) -> str:
        return re.sub(r"^(\d+)[.,]0$", r"\1", " ".join(unicodedata.normalize("NFKC", cell).casefold().split()))

    first: dict[str, str] = {}
    return column.map({each: first.setdefault(folded(each), each) for each in column.unique()})


def _refuse_contradictions(trials: pd.DataFrame) -> None:
    measured = trials[~trials.practice] if "practice" in trials else trials
    pictures = measured.groupby(list(trials.columns.intersection(["background", "stimulus"])))
    for name in trials.columns.intersection(["confidence", *SUIT]):
        own, first = measured[name], pictures[name].transform("first")
        if (odd := (own - first).abs() > 1e-6 if name == "confidence" else own != first).any():
            at = int(odd.argmax())
            raise InvalidError(
                f'{measured.index[at]}: stimulus "{measured.stimulus.iloc[at]}" has the {name} {own.iloc[at]} here and '
                f"{first.iloc[at]} before; give each picture a name of its own"
            )
    same = list(trials.columns.intersection([*_IDENTITY, *HUMAN]))
    if "trial" in trials and (again := measured.duplicated(same)).any():
        raise InvalidError(f"{again.idxmax()}: this trial is there already; delete one of the two")
