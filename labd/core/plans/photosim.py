"""The plan of a photosim run. Its defaults are those of the camouflage paper, section 2.1."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from labd.core.plans.common import BasePlan, Detecting, DetectorChoice, DetectorOptions, Name, RunId, Seed, _as_choices
from labd.core.plans.files import File
from labd.core.scenes import ClassName
from labd.core.schema import Choice, OneOrMore, Schema, spelling
from labd.core.scoring import DetectorRequest

ORIGINAL, MEAN, FRACTAL = "original", "mean", "1/f"
_PATTERNS = {ORIGINAL: ORIGINAL, "none": ORIGINAL, MEAN: MEAN, "average": MEAN, FRACTAL: FRACTAL, "fractal": FRACTAL}
Pixels = Annotated[float, Field(ge=-100_000, le=100_000)]
Share = Annotated[float, Field(ge=0.02, le=100)]
Level = Annotated[int, Field(ge=0, le=255)]


def _corners(typed: object) -> object:
    if not isinstance(typed, list) or any(isinstance(each, list | tuple) for each in typed):
        return typed
    if len(typed) != 4:
        raise ValueError("a region is a box, [x1, y1, x2, y2], or a polygon, [[x, y], [x, y], [x, y], ...]")
    x1, y1, x2, y2 = typed
    return [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]


Region = Annotated[
    list[tuple[Pixels, Pixels]],
    Field(min_length=3, max_length=200),
    BeforeValidator(_corners, list[tuple[float, float]] | tuple[float, float, float, float]),
]


class Figure(Schema):
    file: File
    mask: File | None = None
    """White where the figure is. Without one, the file's own transparency cuts it out."""
    clothing: File | None = None
    """White where a pattern goes."""
    shading: File | None = None
    label: ClassName = "person"

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, typed: object) -> object:
        return {"file": typed} if isinstance(typed, str) else typed


class Standing(Schema):
    y: int = Field(ge=1, le=100_000)
    """The row of the feet."""
    height: float = Field(ge=4, le=16384)


class Background(Schema):
    """Its pixels are those of the resized picture."""

    file: File | None = None
    run: RunId | None = None
    """A frame of each of this run's conditions."""
    camera: Choice[str] | None = None
    name: Name | None = None
    near: Standing
    far: Standing
    region: Region | None = None
    """Where the feet may stand."""
    color_region: Region | None = None
    relight: bool = True

    @model_validator(mode="after")
    def _coherent(self) -> Background:
        if (self.file is None) == (self.run is None):
            raise ValueError('give either "file" (a picture, or frame:ID) or "run"')
        if self.camera and not self.run:
            raise ValueError('"camera" chooses among the frames of a "run"; leave it out')
        if self.near != self.far and (self.near.y <= self.far.y or self.near.height < self.far.height):
            raise ValueError(
                "near must be lower in the picture than far (a larger y, counted from the top), and no smaller"
            )
        return self


class Texture(Schema):
    file: File | None = None
    color: tuple[Level, Level, Level] | None = None
    name: Name | None = None
    size: Share = 1
    """The height of one tile, as a share of the figure's."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, typed: object) -> object:
        return {"file": typed} if isinstance(typed, str) else typed

    @model_validator(mode="after")
    def _one_source(self) -> Texture:
        if (self.file is None) == (self.color is None):
            raise ValueError('give either "file", or "color" as [red, green, blue]')
        return self


def _pattern(typed: object) -> object:
    if not isinstance(typed, str) or "." in typed or ":" in typed:
        return typed
    if spelling(typed) not in _PATTERNS:
        raise ValueError(f'unknown pattern "{typed[:100]}"; use original, mean, 1/f or the file of a texture')
    return _PATTERNS[spelling(typed)]


def _distinct(values: list[Any]) -> list[Any]:
    return list(dict.fromkeys(values))


Pattern = Annotated[
    Annotated[Literal["original", "mean", "1/f"], Tag("word")] | Annotated[Texture, Tag("texture")],
    Discriminator(lambda typed: "word" if typed in (ORIGINAL, MEAN, FRACTAL) else "texture"),
    BeforeValidator(_pattern),
]


def _near_enough(share: float) -> float:
    if share > 10:
        raise ValueError(f"this is a share of the figure's size, at most 10; write {share / 100:g} for {share:g} %")
    return share


Step = Annotated[Share, AfterValidator(_near_enough)]


class Spacing(Schema):
    """As shares of the figure's width and height."""

    x: Step = 0.5
    y: Step = 0.5

    @model_validator(mode="before")
    @classmethod
    def _from_a_number(cls, typed: object) -> object:
        return {"x": typed, "y": typed} if isinstance(typed, int | float) else typed


@dataclass(frozen=True)
class FigureRequest(DetectorRequest):
    """Its `nms_iou` holds only for a detector that has NMS, since a photosim plan always has one."""


class FigureDetector(DetectorChoice):
    def request(self, defaults: DetectorOptions) -> DetectorRequest:
        asked = super().request(defaults)
        return asked if self.nms_iou is not None else FigureRequest(**vars(asked))


def _width(typed: object) -> object:
    return "no" if spelling(typed) in {"no", "none", "off", "false"} else typed


class PhotosimPlan(BasePlan, Detecting):
    kind: Choice[Literal["photosim"]] = "photosim"
    figure: Figure
    backgrounds: OneOrMore[Background] = Field(min_length=1, max_length=200)
    resize: Annotated[Annotated[int, Field(ge=16, le=4096)] | Literal["no"], BeforeValidator(_width)] = 1000
    """The backgrounds' width."""
    spacing: Spacing = Spacing()
    patterns: Annotated[OneOrMore[Pattern], AfterValidator(_distinct)] = Field(
        ["original"], min_length=1, max_length=50
    )
    colors_from: OneOrMore[Name] | None = Field(None, min_length=1, max_length=200)
    """The backgrounds that give `mean` and `1/f` their colours; by default, each of them."""
    shading: Annotated[OneOrMore[bool], AfterValidator(_distinct)] | None = Field(None, min_length=1)
    """By default, only if the figure has a map."""
    seed: Seed | None = None

    detectors: Annotated[list[FigureDetector], BeforeValidator(_as_choices, list[FigureDetector | str])] = Field(  # type: ignore[assignment]
        [FigureDetector(model="yolov4-tiny")], max_length=16
    )
    min_confidence: float = Field(0.0001, ge=0.0001, le=1)
    nms_iou: float = Field(0.03, ge=0, le=1)

    @model_validator(mode="after")
    def _looks_for_the_figure(self) -> PhotosimPlan:
        vars(self)["classes"] = self.classes or [self.figure.label]  # Declared before `figure`, so it has no default.
        return self
