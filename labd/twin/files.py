"""A twin's file: a zip of one JSON document and one array of numbers. Nothing in it is code."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, model_validator

from labd.core.errors import InvalidError
from labd.core.twins import TwinFacts
from labd.imaging.reading import opened
from labd.twin.columns import Columns
from labd.twin.curve import Curve
from labd.twin.lamps import Lamps
from labd.twin.noise import Noise
from labd.twin.numbers import MOST_LIGHTS, MOST_PIXELS, MOST_RESPONSES, Floats, Stored
from labd.twin.saturation import LEAST, MOST

HEADER, RESPONSES = "twin.json", "responses.f16"
MOST_HEADER_BYTES = 2**20
MOST_BYTES = MOST_RESPONSES * 6 + 2 * MOST_HEADER_BYTES
_LARGEST = 60_000
"""Within float16."""
NODES = 5
"""Along each side of the colour cube."""
MOST_BLUR_PX = 20


class Proof(Stored):
    """How prints look in the scene: the fields of `paper.Paper`."""

    gains: list[Annotated[float, Field(gt=0, le=1000)]] = Field(min_length=3, max_length=3)
    shifts: list[Annotated[float, Field(ge=-10, le=10)]] = Field(min_length=3 * NODES**3, max_length=3 * NODES**3)
    blur_px: float = Field(gt=0, le=MOST_BLUR_PX)


class Header(Stored):
    format: Literal["labd twin 1"] = "labd twin 1"
    facts: TwinFacts
    lighting: Columns | Lamps = Field(discriminator="kind")
    curves: list[Curve] = Field(min_length=3, max_length=3)
    saturation: float = Field(ge=LEAST, le=MOST)
    noise: Noise
    neutral: list[tuple[float, float, float]] = Field(min_length=1, max_length=MOST_LIGHTS)
    """The amounts of an even mix of the captured light, under which a print's colours are taken to be true."""
    colorless: bool = False
    """The camera sees only grey."""
    proof: Proof | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Header:
        check_size(len(self.neutral), self.facts.width, self.facts.height)
        with np.errstate(all="ignore"):
            amounts = self.lighting.amounts({})
        if amounts.shape != (len(self.neutral), 3) or not np.isfinite(amounts).all():
            raise ValueError("its lights do not agree")
        return self


def check_size(lights: int, width: int, height: int) -> None:
    if lights > MOST_LIGHTS:
        raise InvalidError(f"a twin can have {MOST_LIGHTS} lights, and this has {lights}; leave some out")
    most = min(MOST_PIXELS, MOST_RESPONSES // lights)
    if min(width, height) < 1 or width * height > most or max(width, height) > 16384:
        raise InvalidError(f"a twin with these lights can have {most / 1e6:.1f} megapixels, not {width} × {height}")


def packed(header: Header, responses: Floats) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), header.model_dump_json())
        archive.writestr(zipfile.ZipInfo(RESPONSES), responses.clip(-_LARGEST, _LARGEST).astype("<f2").tobytes())
    return stream.getvalue()


def read_header(file: Path) -> Header:
    with _archive(file) as archive:
        return Header.model_validate_json(_member(archive, HEADER, MOST_HEADER_BYTES))


def read_responses(file: Path, header: Header) -> Floats:
    """Lights × 3 × height × width."""
    shape = len(header.neutral), 3, header.facts.height, header.facts.width
    with _archive(file) as archive:
        responses = np.frombuffer(_member(archive, RESPONSES, 2 * int(np.prod(shape))), "<f2").astype(np.float32)
        if not np.isfinite(responses).all():
            raise ValueError("it holds what is not a number")
        return responses.reshape(shape)


def _member(archive: zipfile.ZipFile, name: str, most_bytes: int) -> bytes:
    entry = archive.getinfo(name)
    if entry.file_size > most_bytes or entry.compress_type not in {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise ValueError(f"{name} is too large")
    with archive.open(entry) as stream:
        return stream.read(most_bytes)


@contextmanager
def _archive(file: Path) -> Iterator[zipfile.ZipFile]:
    with opened(file) as stream:
        if stream.seek(0, io.SEEK_END) > MOST_BYTES:
            raise InvalidError(f"this is not a twin: one has at most {MOST_BYTES // 10**6} MB")
        try:
            with zipfile.ZipFile(stream) as archive:
                yield archive
        except (zipfile.BadZipFile, zlib.error, LookupError, ValueError, TypeError, EOFError, RuntimeError) as error:
            raise InvalidError(
                "this is not a twin, or it is damaged or from a later labd; "
                "make one with `labd twin fit` or a run of kind twin"
            ) from error
