"""The plans that need the rig."""

from typing import Any, Literal

from pydantic import Field, model_validator

from labd.core.clock import WhenText
from labd.core.colors import ColorText
from labd.core.factors import MAX_STEPS
from labd.core.plans.common import BasePlan, ScoredPlan, Seed
from labd.core.schema import Choice, OneOrMore
from labd_drivers.colors import PRESETS


class PhysicalPlan(ScoredPlan):
    kind: Choice[Literal["physical"]] = "physical"
    sweep: dict[str, Any] = Field(default_factory=dict)
    conditions: list[dict[str, Any]] | None = Field(None, min_length=1)
    manual: dict[str, Any] | list[dict[str, Any]] = Field(default_factory=dict)
    placements: int = Field(1, ge=1, le=100)
    cameras: OneOrMore[Choice[str]] | None = Field(None, min_length=1)
    frames: int = Field(10, ge=1, le=1000)
    keep_frames: int | None = Field(None, ge=0, le=1000)
    repeats: int = Field(1, ge=1, le=MAX_STEPS)
    order: Choice[Literal["shuffled", "listed"]] = "shuffled"
    seed: Seed | None = None
    still: bool = True
    stop_by: WhenText | None = None

    @model_validator(mode="after")
    def _has_work(self) -> PhysicalPlan:
        if not {"sweep", "conditions", "manual"} & self.model_fields_set:
            raise ValueError('a plan needs "sweep", "conditions" or "manual"; "sweep: {}" captures the reference light')
        if self.placements > 1 and not self.manual:
            raise ValueError('placements: there is nothing to place without "manual"; did you mean "repeats"?')
        return self


class CalibrationPlan(BasePlan):
    kind: Choice[Literal["calibration"]] = "calibration"
    colors: OneOrMore[ColorText] = Field(default_factory=lambda: list(PRESETS), min_length=1, max_length=200)
