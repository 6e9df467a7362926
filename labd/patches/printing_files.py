"""A patch or a photo, with the name by which its user knows it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from labd.core.errors import InvalidError
from labd.core.scoring import Source
from labd.imaging import sources
from labd.imaging.prints import read_print
from labd.imaging.reading import Rgb, UnreadableError
from labd.imaging.validation import validate_image

LONGEST_PX = 4096


@dataclass(frozen=True)
class Named:
    name: str
    source: Source
    virtual: bool = False
    noise_seed: int = 0
    """Of its own control."""

    @classmethod
    def of(cls, file: Path) -> Named:
        return cls(file.name, Source(file.expanduser()))


def read_photo(photo: Named) -> Rgb:
    """Return the photo's pixels in sRGB, the colour space of a patch."""
    with _naming(photo):
        if photo.source.position is None:
            validate_image(photo.source.path)
        return sources.read(replace(photo.source, srgb=True))


def read_patch(patch: Named) -> NDArray[np.uint8]:
    """RGB, or RGBA if any of it is transparent."""
    with _naming(patch):
        validate_image(patch.source.path)
        # Past the cache, which is for stored files: a user's own may have changed under the same name.
        pixels = read_print.__wrapped__(patch.source.path)
    if max(pixels.shape) > LONGEST_PX:
        raise InvalidError(f"{patch.name}: a patch has at most {LONGEST_PX} pixels to a side; scale it down")
    if pixels.shape[2] == 4 and not pixels[..., 3].any():
        raise InvalidError(f"{patch.name}: all of it is transparent")
    return pixels


@contextmanager
def _naming(file: Named) -> Iterator[None]:
    try:
        yield
    except UnreadableError as error:
        raise InvalidError(f"{file.name}: {error}") from None
