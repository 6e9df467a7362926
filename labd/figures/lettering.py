"""Finds the fonts for a user's words, in whatever script."""

import unicodedata
from functools import lru_cache

from matplotlib.font_manager import findfont, fontManager, get_font

USUAL = "DejaVu Sans"
LONGEST = 120


def lettered(words: str) -> tuple[str, list[str]]:
    """One line, and the font families that draw it. A character that no installed font has is spelt as its number."""
    line = " ".join(unicodedata.normalize("NFC", words).split())
    line = line if len(line) <= LONGEST else f"{line[: LONGEST // 2]}…{line[1 - LONGEST // 2 :]}"
    text = "".join(each if _family(each) else f"[U+{ord(each):04X}]" for each in line)
    return text, list(dict.fromkeys([USUAL, *filter(None, map(_family, line))]))


@lru_cache(maxsize=4096)
def _family(character: str) -> str | None:
    if unicodedata.category(character) in {"Cc", "Cs"}:
        return None
    if get_font(findfont(USUAL)).get_char_index(ord(character)):
        return USUAL
    for font in fontManager.ttflist:
        # The last resort has a box for every character.
        plain = (font.style, font.weight) == ("normal", 400) and not font.name.startswith("Last Resort")
        if plain and get_font(font.fname).get_char_index(ord(character)):
            return font.name
    return None
