"""What to print, and on what paper."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field, field_validator

from labd.core.schema import OneOrMore, Schema

PAPERS_MM = {
    "a5": (148.0, 210.0),
    "a4": (210.0, 297.0),
    "a3": (297.0, 420.0),
    "a2": (420.0, 594.0),
    "a1": (594.0, 841.0),
    "a0": (841.0, 1189.0),
    "letter": (215.9, 279.4),
    "legal": (215.9, 355.6),
    "tabloid": (279.4, 431.8),
}
SHEET_CM = (14, 300)
MOST_PATCHES = 20
_NUMBER = r"\d{1,4}(?:[.,]\d{1,4})?"


def _centimetres(typed: object) -> object:
    if not isinstance(typed, str):
        return typed
    # "5,10" is more likely two sizes than 5.1 cm, and "5,7" could be either.
    if not (match := re.fullmatch(r"(\d*\.?\d+) ?(cm|mm)?", typed.strip().lower())):
        raise ValueError(f'cannot read "{typed[:40]}"; write one width, such as 7 or 7.5, and repeat cm for more')
    return float(match[1]) / (10 if match[2] == "mm" else 1)


def paper_mm(name: str) -> tuple[float, float]:
    plain = re.sub(r"^(us|din)|[ _-]", "", name.strip().lower())
    if plain in PAPERS_MM:
        return PAPERS_MM[plain]
    if match := re.fullmatch(rf"({_NUMBER})(?:cm)?[x×]({_NUMBER})(?:cm)?", plain):
        width, height = (float(side.replace(",", ".")) for side in match.groups())
        if not SHEET_CM[0] <= min(width, height) <= max(width, height) <= SHEET_CM[1]:
            raise ValueError(f"a sheet's sides are {SHEET_CM[0]} to {SHEET_CM[1]} cm; {name} is not")
        return width * 10, height * 10
    raise ValueError(f'unknown paper "{name[:40]}"; choose from {", ".join(PAPERS_MM)}, or give cm such as 61x91')


class Order(Schema):
    cm: OneOrMore[Annotated[float, Field(ge=0.5, le=300), BeforeValidator(_centimetres)]] = Field(
        min_length=1, max_length=20
    )
    """Each patch is printed at each of these widths."""
    paper: str = "a4"
    noise: bool = False
    """Each is followed by its noise control."""
    seed: int | None = Field(None, ge=0, lt=2**63)
    """By default that of the control with which a trained patch was scored, or else 0."""
    name: str | None = Field(None, max_length=300)
    """In place of the file's name."""

    @field_validator("paper")
    @classmethod
    def _is_known(cls, paper: str) -> str:
        paper_mm(paper)
        return paper
