"""The plan that trains an adversarial patch."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from labd.core.factors import parse_number
from labd.core.plans.common import Name, RunId, ScoredPlan, Seed
from labd.core.plans.files import File, Labels, Pictures, TwinFile
from labd.core.scenes import Classes, Word
from labd.core.schema import Choice, OneOrMore, Schema, respell

MOST_IMAGES = 10_000
MINUTES = 10
BARE = "none"
NOISE = "noise"
TRAINED = "trained"
"""The values of the factor `patch` in the test of every patch run."""
Percent = Annotated[float, BeforeValidator(lambda typed: parse_number(typed, 0, 100, "%"))]
Degrees = Annotated[float, BeforeValidator(lambda typed: parse_number(typed, 0, 180, "°|deg"))]


class Variation(Schema):
    """How far each view may differ from the nominal one, either way: the expectation over transformations."""

    position_percent: Percent = 8
    """Of the target's width and height. A global patch goes anywhere that is free."""
    size_percent: Percent = Field(12, le=80)
    rotation: Degrees = 10
    tilt: Degrees = Field(15, le=70)
    brightness_percent: Percent = Field(20, le=95)
    hue_shift: Degrees = 0
    noise_percent: Percent = 1.5
    """The largest standard deviation, of full scale."""
    fading_percent: Percent = Field(10, le=80)
    """The most contrast and saturation that the print loses."""


class PatchPlan(ScoredPlan):
    kind: Choice[Literal["patch"]] = "patch"
    method: Choice[Literal["local", "global"]]
    target: Word | None = None

    images: Pictures = Field(default_factory=list)
    run: RunId | None = None
    twin: TwinFile | None = None
    camera: Choice[Name] | None = None
    lights: dict[str, Any] | None = None
    truth: Labels = Field(default_factory=list)
    ignore: Classes = Field(default_factory=list)
    min_height_percent: Percent | None = None

    test_images: Pictures = Field(default_factory=list)
    test_percent: Percent = Field(20, ge=1, le=90)
    compare: OneOrMore[File] = Field(default_factory=list, max_length=20)

    minutes: float | None = Field(None, gt=0, le=7 * 24 * 60)
    steps: int | None = Field(None, ge=1, le=10**8)
    size_percent: Percent | None = Field(None, ge=2)
    resolution_px: int = Field(128, ge=16, le=512, multiple_of=16)
    variation: Variation = Variation()
    smoothness: float = Field(1, ge=0, le=1000)
    printability: float = Field(1, ge=0, le=1000)
    decoys: bool = True
    """A local patch may draw false objects of its target's class, as long as the target loses its box."""
    batch: int = Field(2, ge=1, le=64)
    seed: Seed | None = None

    @model_validator(mode="before")
    @classmethod
    def _singular(cls, typed: Any) -> Any:
        if not isinstance(typed, dict) or "detector" not in (fields := respell(typed)):
            return typed
        if "detectors" in fields:
            raise ValueError('give either "detector" or "detectors"')
        return {"detectors": fields.pop("detector") or []} | fields

    @model_validator(mode="after")
    def _makes_sense(self) -> PatchPlan:
        if not self.detectors:
            raise ValueError("detector: name the detector to train against, such as yolo11n")
        if bool(self.images) + bool(self.run) + bool(self.twin) != 1:
            raise ValueError('give one of "images" (photos, or frame:ID), "run" (its frames) and "twin"')
        if len(self.images) + len(self.test_images) > MOST_IMAGES:
            raise ValueError(f"images: a patch trains on at most {MOST_IMAGES:,} images; choose among them")
        if self.method == "local" and not self.target:
            raise ValueError(
                "target: a local patch lies on a target; name a class, such as person, or a scene's object"
            )
        if self.method == "global" and not self.decoys:
            raise ValueError("decoys: a global patch raises false alarms by its nature; leave this out")
        rules = {
            "a global patch is against every object": self.method == "global" and "target min_height_percent",
            '"minutes" is the budget already': self.minutes and "steps",
            "the scene gives the boxes": self.scene and "truth ignore",
            'this is for the frames of a "run" or a "twin"': self.images and "camera",
            'only a "twin" can be lit': not self.twin and "lights",
            "a twin is tested under other lights": self.twin and "test_images truth",
        }
        for reason, fields in rules.items():
            if given := [name for name in (fields or "").split() if getattr(self, name)]:
                raise ValueError(f"{given[0]}: {reason}; leave it out")
        return self

    @property
    def side(self) -> float:
        """A share of the target's diagonal, or for a global patch of the image's width."""
        return (self.size_percent or (20 if self.method == "local" else 25)) / 100

    @property
    def budget_s(self) -> float | None:
        return None if self.steps else 60 * (self.minutes or MINUTES)
