"""A question put to a table: which rows, and which columns."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from labd.core.classes import class_name
from labd.core.colors import parse_color
from labd.core.errors import InvalidError, nearest
from labd.core.factors import quantity

MAX_FILTER_VALUES = 1000


@dataclass(frozen=True)
class Query:
    table: str
    zone: ZoneInfo
    filters: dict[str, list[str]] = field(default_factory=dict)
    """Column to values. A row must match one value of every column."""
    columns: list[str] | None = None
    partial: bool = False
    offset: int = 0
    limit: int | None = None
    tags: list[str] = field(default_factory=list)
    """Only runs that have one of these."""
    threshold: float | None = None
    iou_threshold: float | None = None
    by: list[str] | None = None
    """The factors that make a summary's conditions; by default all."""

    def ids(self, column: str) -> set[int]:
        """Empty unless the column's filter is a plain list of numbers."""
        texts = [text.strip() for value in self.filters.get(column, []) for text in value.split(",")]
        plain = len(texts) <= MAX_FILTER_VALUES and all(re.fullmatch("[0-9]{1,17}", text) for text in texts)
        return set(map(int, texts)) if plain else set()


class Filters:
    """Applies each filter as soon as its column exists, so that rows are dropped before they multiply."""

    def __init__(self, asked: dict[str, list[str]], schema: pa.Schema, query: Query) -> None:
        self._tests = {}
        for name, values in asked.items():
            if name not in schema.names:
                raise InvalidError(f'{query.table} has no column "{name[:100]}" here: {nearest(name, schema.names)}')
            try:
                self._tests[name] = _test(schema.field(name), values, query.zone)
            except (ValueError, OverflowError) as error:
                raise InvalidError(f"{name}: {error}") from None

    def apply(self, table: pa.Table) -> pa.Table:
        for name, test in self._tests.items():
            if name in table.column_names:
                table = table.filter(test)
        return table


def _test(column: pa.Field, values: list[str], zone: ZoneInfo) -> pc.Expression:
    cell = pc.field(column.name)
    if pa.types.is_string(column.type):
        return cell.isin([spelt for value in values for spelt in (value, canonical(column.name, value))])
    texts = [text.strip() for value in values for text in value.split(",")]
    if len(texts) > MAX_FILTER_VALUES:
        raise ValueError(f"a filter may have at most {MAX_FILTER_VALUES} values; use a range such as 1..50")
    if pa.types.is_boolean(column.type):
        if not {text.lower() for text in texts} <= {"true", "false"}:
            raise ValueError("write true or false")
        return cell.isin([text.lower() == "true" for text in texts])
    return _any([_between(column, text, zone) for text in texts])


def canonical(name: str, value: str) -> str:
    if quantity(name) == "color":
        with suppress(ValueError):  # A lab's own sheet may name colours that labd does not know.
            return str(parse_color(value))
    return class_name(value) if name == "label" else value


def _any(tests: list[pc.Expression]) -> pc.Expression:
    half = len(tests) // 2
    return _any(tests[:half]) | _any(tests[half:]) if half else tests[0]


def _between(column: pa.Field, text: str, zone: ZoneInfo) -> pc.Expression:
    """`A..B` includes both ends, and either may be left out."""
    low, dots, high = text.partition("..")
    if not (low or high):
        raise ValueError("no value is given")
    cell, high = pc.field(column.name), high if dots else low
    if low and high and _bound(column, low, zone, end=False).as_py() > _bound(column, high, zone, end=True).as_py():
        raise ValueError(f"{text} runs backwards; write {high}..{low}")
    test = pc.scalar(True)
    if low:
        test &= cell >= _bound(column, low, zone, end=False)
    if high:
        test &= cell <= _bound(column, high, zone, end=True)
    return test


def _bound(column: pa.Field, text: str, zone: ZoneInfo, end: bool) -> pa.Scalar:
    if pa.types.is_timestamp(column.type):
        try:
            at = datetime.fromisoformat(text)
        except ValueError:
            raise ValueError(f'cannot read "{text[:100]}" as a time; write 2027-03-01 or 2027-03-01T22:00') from None
        if end and re.fullmatch(r"[\d-]+", text):
            at += timedelta(days=1, microseconds=-1)
        return pa.scalar(at.replace(tzinfo=at.tzinfo or zone), column.type)
    try:
        number = int(text) if pa.types.is_integer(column.type) else float(text)
    except ValueError:
        number = math.nan
    if math.isnan(number):
        raise ValueError(f'"{text[:100]}" does not fit this column; write a number, or a range such as 10..50')
    return pa.scalar(number, column.type)
