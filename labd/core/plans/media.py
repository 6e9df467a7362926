"""The plan that scores a user's own files."""

from typing import Literal

from pydantic import Field, model_validator

from labd.core.plans.common import ScoredPlan
from labd.core.plans.files import File, Labels, Pictures
from labd.core.scenes import Classes
from labd.core.schema import Choice


class MediaPlan(ScoredPlan):
    kind: Choice[Literal["media"]] = "media"
    files: Pictures = Field(min_length=1)
    resize: int | None = Field(None, ge=16, le=16384)
    """A width."""
    truth: Labels = Field(default_factory=list)
    ignore: Classes = Field(default_factory=list)
    factors: File | None = None

    @model_validator(mode="after")
    def _one_truth(self) -> MediaPlan:
        if self.scene and (self.truth or self.ignore):
            raise ValueError('give either "scene", or "truth" with its "ignore"')
        return self
