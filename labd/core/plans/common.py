"""What the kinds of plan share."""

from typing import Annotated

from pydantic import BeforeValidator, Field, StringConstraints

from labd.core.clock import WhenText
from labd.core.scenes import Classes
from labd.core.schema import OneOrMore, Schema, spelling
from labd.core.scoring import DetectorRequest

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=300)]
Priority = Annotated[int, Field(ge=-1000, le=1000)]
Tags = Annotated[
    OneOrMore[Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=60)]],
    Field(max_length=50),
]
Notes = Annotated[str, Field(max_length=20_000)]
Seed = Annotated[int, Field(ge=0, lt=2**53)]
RunId = Annotated[int, Field(ge=1, le=2**53), BeforeValidator(lambda typed: str(typed).lower().removeprefix("run:"))]
MIN_CONFIDENCE = 0.01


class DetectorOptions(Schema):
    """What is left out is the detector's own default."""

    min_confidence: float | None = Field(None, ge=0.0001, le=1)
    input_size: int | None = Field(None, ge=32, le=4096)
    classes: Annotated[Classes, Field(min_length=1)] | None = None
    nms_iou: float | None = Field(None, ge=0, le=1)


class DetectorChoice(DetectorOptions):
    model: Name
    name: Name | None = None
    """Its label in the tables, to tell two uses of one model apart."""

    def request(self, defaults: DetectorOptions) -> DetectorRequest:
        given = defaults.model_dump(exclude_none=True) | self.model_dump(exclude_none=True)
        classes = tuple(given["classes"]) if "classes" in given else None
        floor = given.get("min_confidence", MIN_CONFIDENCE)
        return DetectorRequest(self.model, floor, given.get("input_size"), classes, given.get("nms_iou"))


def _as_choices(typed: object) -> object:
    if isinstance(typed, str) and spelling(typed) in {"none", "no", "off"}:
        return []
    return [
        each if isinstance(each, dict) else {"model": each} for each in (typed if isinstance(typed, list) else [typed])
    ]


class Detecting(DetectorOptions):
    detectors: Annotated[list[DetectorChoice], BeforeValidator(_as_choices, list[DetectorChoice | str])] = Field(
        default_factory=list, max_length=16
    )


class BasePlan(Schema):
    name: str = Field("", max_length=200)
    rig: Name | None = None
    """By default that of the daemon which is given the plan."""
    tags: Tags = Field(default_factory=list)
    notes: Notes = ""
    priority: Priority = 0
    start_at: WhenText | None = None


class ScoredPlan(BasePlan, Detecting):
    scene: Name | None = None
