"""A CSV that gives each of a lab's own files its factors, as spreadsheets save it."""

import re
from contextlib import suppress

from labd.core.errors import InvalidError, TooLargeError
from labd.core.factors import PARSERS, Value, Values, check_manual_name, parse_value
from labd.labels.numbers import decimal_marks, is_number, read_number
from labd.labels.sheets import NO_NUMBER, read_sheet
from labd.labels.text import about

MAX_BYTES = 16 * 2**20
FILE_COLUMNS = ("file", "filename", "file_name", "image")
_FORMULA_ERROR = re.compile(r"#[A-Z/0]{3,}[!?]")
_MEASURED = PARSERS.keys() - {"color", "paper_hue"}
_REMARKS = {"note", "comment", "remark", "description"}
_UNITS = {"deg": "deg|°", "percent": "%", "lux": "lux|lx"} | {
    unit: unit for unit in ("mm", "cm", "m", "px", "ms", "s", "min", "h", "lx", "lm", "k", "w")
}
"""How a cell may repeat the unit that ends its heading."""


def read_factors(data: bytes) -> dict[str, Values]:
    """By the file's name as the sheet gives it."""
    if len(data) > MAX_BYTES:
        raise TooLargeError(f"a CSV of factors may have at most {MAX_BYTES // 2**20} MiB")
    sheet = read_sheet(data, FILE_COLUMNS, '"file,lux,color", with a column per factor')
    for cell, name in zip(sheet.header, sheet.names, strict=True):
        with about(f'line {sheet.header_line}: column "{cell[:100]}"'):
            if name and name not in FILE_COLUMNS:
                check_manual_name(name)
    rows, file_column = list(sheet.rows()), sheet.key
    if not rows:
        raise InvalidError(f"no row follows the header on line {sheet.header_line}; add one for each file")
    factors = [name for name in sheet.names if name not in {"", file_column} and name.removesuffix("s") not in _REMARKS]
    columns = {name: _unitless(name, {line: cells[name] for line, cells in rows if name in cells}) for name in factors}
    marks = decimal_marks((cell for column in columns.values() for cell in column.values()), sheet.delimiter)
    values = {name: _column(name, cells, marks) for name, cells in columns.items()}
    files: dict[str, tuple[int, Values]] = {}
    for line, cells in rows:
        if file_column not in cells:
            raise InvalidError(f"line {line} has values but names no file; name one, or delete the line")
        own = {name: column[line] for name, column in values.items() if line in column}
        first, earlier = files.setdefault(cells[file_column], (line, own))
        if earlier != own:
            raise InvalidError(f'lines {first} and {line} both give "{cells[file_column][:200]}"; keep one')
    return {file: own for file, (_, own) in files.items()}


def _unitless(name: str, cells: dict[int, str]) -> dict[int, str]:
    """Under `Distance (cm)`, `120 cm` and `120` are one value."""
    if "_" not in name or not (unit := _UNITS.get(name.rpartition("_")[2])):
        return cells
    bare = {line: re.sub(rf"(?<=\d)\s*({unit})$", "", cell, flags=re.IGNORECASE) for line, cell in cells.items()}
    return {line: bare[line] if is_number(bare[line]) else cell for line, cell in cells.items()}


def _column(name: str, cells: dict[int, str], marks: set[str]) -> dict[int, Value]:
    known = {line: cell for line, cell in cells.items() if cell.lower() not in NO_NUMBER}
    numbers = sum(map(is_number, known.values()))
    numeric = numbers == len(known) > 0
    values: dict[int, Value] = {}
    for line, cell in (known if numeric else cells).items():
        with about(f'line {line}, column "{name}"'):
            if _FORMULA_ERROR.fullmatch(cell):
                raise ValueError(f"{cell} is a formula that failed; mend it, or empty the cell")
            values[line] = read_number(cell, marks) if numeric else _word(name, cell)
    if numeric:
        return values
    # "Blue" and "blue" are one value, spelt as it first was.
    spellings: dict[str, Value] = {}
    values = {line: spellings.setdefault(str(word).casefold(), word) for line, word in values.items()}
    if name not in _MEASURED:
        return values
    # "50%" and "300 lx" are numbers here, as in a plan. Words alone, such as "low" and "high", stay words.
    try:
        return {line: _measure(name, cell, marks, line) for line, cell in known.items()}
    except InvalidError:
        if any(cell[0].isdigit() for cell in known.values()):
            raise
        return values


def _measure(name: str, cell: str, marks: set[str], line: int) -> Value:
    with about(f'line {line}, column "{name}"'):
        number, unit = re.findall(r"^(.*\d|)(.*)$", cell, re.DOTALL)[0]
        return parse_value(name, f"{read_number(number, marks)}{unit}" if is_number(number) else cell)


def _word(name: str, cell: str) -> Value:
    if name == "color":
        with suppress(ValueError):
            return parse_value(name, cell)
    return parse_value("manual", " ".join(cell.split()))
