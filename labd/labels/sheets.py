"""The header and the rows of a CSV, as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from labd.core.errors import InvalidError
from labd.core.schema import spelling
from labd.labels.text import about, decode, printable
from labd.labels.units import parse_units_row

MAX_COLUMNS = 100
NO_NUMBER = {"n/a", "#n/a", "na", "nan", "null", "-", "?"}
_MOST_TITLE_ROWS = 50
_FOOTERS = {"total", "sum", "mean", "average", "```"}

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Sheet:
    text: str
    delimiter: str
    header_line: int
    header: list[str]
    names: list[str]
    key: str
    """The column by which the header was known."""
    units_line: int | None = None
    units: Mapping[int, str] = field(default_factory=dict)
    """By column index, from the row of units under the header."""

    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Each row's line, and its cells that are not empty."""
        key_index = self.names.index(self.key)
        for line, cells in _rows(self.text, self.delimiter):
            if (
                line > (self.units_line or self.header_line)
                and cells != self.header
                and not _is_footer(cells, key_index)
            ):
                yield line, _cells(line, cells, self.names)


def read_sheet(data: bytes, keys: tuple[str, ...], example: str) -> Sheet:
    """The header is the first row with one of `keys`. `example` says what it should look like."""
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise InvalidError('this is a workbook; save the sheet as "CSV UTF-8"')
    text = decode(data)
    delimiter, (line, header) = _header(text, keys, example)
    with about(f"line {line}"):
        names = _names(header)
    sheet = Sheet(text, delimiter, line, header, names, next(key for key in keys if key in names))
    next_line, cells = next((row for row in _rows(text, delimiter) if row[0] > line), (0, []))
    with about(f"line {next_line}"):
        units = parse_units_row(cells, names, names.index(sheet.key)) if cells else None
    return sheet if units is None else replace(sheet, units_line=next_line, units=units)


def column_name(cell: str) -> str:
    """`Exposure (s)` is `exposure_s`."""
    return re.sub(r"[\W_]+", "_", spelling(cell)).strip("_")


def _rows(text: str, delimiter: str, strict: bool = True) -> Iterator[Row]:
    """Those that are neither empty nor a comment, each with the line on which it starts."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            if strict and any(delimiter in cell and re.search("[\r\n]", cell) for cell in cells):
                raise InvalidError(f"line {line}: a quoted cell runs on into the next rows; close its quote")
            if any(cells) and not cells[0].startswith("# "):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InvalidError(f"line {line}: this is not CSV ({error}); check its quotes") from None


def _header(text: str, keys: tuple[str, ...], example: str) -> tuple[str, Row]:
    """The first row that, cut at some delimiter, has a key column and another."""
    found = []
    for delimiter in ",;\t|":
        for _, (line, cells) in zip(range(_MOST_TITLE_ROWS), _rows(text, delimiter, strict=False), strict=False):
            if sum(map(bool, cells)) > 1 and any(column_name(cell) in keys for cell in cells):
                found.append((delimiter, (line, cells)))
    if not found:
        raise InvalidError(f"no header was found; start with a row such as {example}")
    return min(found, key=lambda each: (each[1][0], -len(each[1][1])))


def _names(header: list[str]) -> list[str]:
    if len(header) > MAX_COLUMNS:
        raise ValueError(f"a sheet may have at most {MAX_COLUMNS} columns; delete some")
    names = [column_name(cell) for cell in header]
    for cell, name in zip(header, names, strict=True):
        with about(f'column "{cell[:100]}"'):
            if name and names.count(name) > 1:
                raise ValueError("it is given twice; keep one")
    return names


def _is_footer(cells: list[str], key_index: int) -> bool:
    key = "".join(cells[key_index : key_index + 1])
    return (key or cells[0]).lower().rstrip(":") in _FOOTERS


def _cells(line: int, cells: list[str], names: list[str]) -> dict[str, str]:
    named = dict(zip(names, cells, strict=False))
    if stray := [cell for index, cell in enumerate(cells) if cell and (index >= len(names) or not names[index])]:
        raise InvalidError(
            f'line {line}: "{stray[0][:100]}" is in a column with no name; name or delete that column, '
            "or put quotes round a cell that has a comma in it"
        )
    return {name: printable(cell, f"line {line}") for name, cell in named.items() if cell}
