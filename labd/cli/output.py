"""Printing. Users' text is never read as markup, and its control characters never reach the terminal."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

import typer
from pydantic_core import to_json
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON alone.")]
console = Console(markup=False, highlight=False, emoji=False)


def say(text: object) -> None:
    console.print(_plain(text), soft_wrap=True)


def say_json(value: object) -> None:
    typer.echo(to_json(value, indent=2))


def say_table(headings: list[str], rows: Iterable[Iterable[object]]) -> None:
    table = Table(*map(_plain, headings), box=box.SIMPLE_HEAD, show_edge=False, show_header=any(headings))
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else _plain(cell) for cell in row))
    console.print(table)


def when(at: datetime | None, zone: str) -> str:
    return f"{at.astimezone(ZoneInfo(zone)):%a %Y-%m-%d %H:%M}" if at else ""


def size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB" if count >= 1e6 else "under 1 MB"


def _plain(text: object) -> str:
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", "" if text is None else str(text))
