"""What stands in front of the cameras: named objects, each with a class and a box."""

import re
from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from labd.core.classes import class_name
from labd.core.errors import InvalidError
from labd.core.schema import Choice, OneOrMore, Schema, stringify_boolean
from labd.core.truth import TrueBox

SCENE_NAME = r"^\w[\w .-]{0,79}$"
Word = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
ClassName = Annotated[Word, BeforeValidator(stringify_boolean), AfterValidator(class_name)]
Classes = Annotated[OneOrMore[ClassName], Field(max_length=2000)]
Side = Annotated[int, Field(ge=1, le=100_000)]
Row = Annotated[int, Field(ge=1, le=2**53)]


class SceneObject(Schema):
    model_config = ConfigDict(serialize_by_alias=True)

    name: Word | None = None
    label: ClassName = Field(alias="class")
    box: tuple[float, float, float, float]
    """x1, y1, x2, y2 in frame pixels."""
    crowd: bool = False

    @model_validator(mode="after")
    def _has_area(self) -> SceneObject:
        if self.box[0] >= self.box[2] or self.box[1] >= self.box[3]:
            raise ValueError("a box is [x1, y1, x2, y2], from its top left to its bottom right corner")
        return self

    @classmethod
    def of(cls, true: TrueBox) -> SceneObject:
        box = [round(value, 2) for value in (true.x1, true.y1, true.x2, true.y2)]
        return cls.model_validate({"name": true.name, "class": true.label, "box": box, "crowd": true.crowd})

    def true_box(self) -> TrueBox:
        return TrueBox(self.label, *self.box, self.name, self.crowd)


class CameraView(Schema):
    frame: Row | None = None
    """The frame on which the boxes were drawn. It gives `size` and `picture`."""
    size: tuple[Side, Side] | None = None
    picture: Row | None = None
    """The asset that keeps that frame's image, by which the boxes follow a camera that is nudged."""
    pixels_per_cm: float | None = Field(None, gt=0)
    places: dict[Word, tuple[float, float]] = Field(default_factory=dict, max_length=200)
    """Points that a plan's `position` can name."""
    objects: list[SceneObject] = Field(default_factory=list, max_length=1000)

    def true_boxes(self) -> list[TrueBox]:
        return [each.true_box() for each in self.objects]


class SceneContent(Schema):
    cameras: dict[Choice[Word], CameraView] = Field(min_length=1, max_length=32)
    ignore: Classes = Field(default_factory=list)


class Scene(BaseModel):
    name: str
    version: int
    created_at: datetime
    created_by: str
    content: SceneContent

    @property
    def title(self) -> str:
        return f"{self.name}@{self.version}"


class ImportedScene(Scene):
    notes: list[str]
    """What was left out of the label files, or repaired."""


def name_and_version(typed: str) -> tuple[str, int | None]:
    """`desk` is the latest version, and `desk@2` the second."""
    if not (match := re.fullmatch(r"([^@]+)(?:@([0-9]{1,9}))?", typed)):
        raise InvalidError(f'scene: cannot read "{typed}"; write NAME, or NAME@VERSION')
    return match[1], int(match[2]) if match[2] else None
