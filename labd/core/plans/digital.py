"""The plan that changes a picture, renders a twin, or imitates a physical run."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from labd.core.placing import FIELD_OF_VIEW
from labd.core.plans.common import Name, RunId, ScoredPlan, Seed
from labd.core.plans.files import File, Labels, TwinFile
from labd.core.scenes import Classes
from labd.core.schema import Choice, Schema, respell

Method = Literal["plain", "matched", "twin"]


class PatchFile(Schema):
    file: File
    name: Name | None = None
    """Its value of the factor `patch`; by default the file's name without its ending."""


def _as_patch_files(typed: object) -> object:
    if isinstance(typed, dict) and "file" not in respell(typed):
        return [{"name": name, "file": file} for name, file in typed.items()]
    listed = typed if isinstance(typed, list) else [typed]
    return [each if isinstance(each, dict) else {"file": each} for each in listed]


class DigitalPlan(ScoredPlan):
    kind: Choice[Literal["digital"]] = "digital"
    image: File | None = None
    twin: TwinFile | None = None
    imitate: RunId | None = None
    method: Choice[Method] | None = None
    matching: Choice[Literal["direct", "network"]] = "direct"
    camera: Choice[Name] | None = None
    patches: Annotated[list[PatchFile], BeforeValidator(_as_patch_files, list[PatchFile | str] | dict[str, str])] = (
        Field(default_factory=list, max_length=100)
    )
    sweep: dict[str, Any] = Field(default_factory=dict)
    conditions: list[dict[str, Any]] | None = Field(None, min_length=1)
    paste: Choice[Literal["first", "last"]] = "first"
    resize: int | None = Field(None, ge=16, le=16384)
    """A width."""
    truth: Labels = Field(default_factory=list)
    ignore: Classes = Field(default_factory=list)
    pixels_per_cm: float | None = Field(None, gt=0)
    field_of_view: float = Field(FIELD_OF_VIEW, ge=1, le=170)
    frames: int | None = Field(None, ge=1, le=1000)
    seed: Seed | None = None

    @model_validator(mode="after")
    def _one_source(self) -> DigitalPlan:
        if self.scene and (self.truth or self.ignore):
            raise ValueError('give either "scene", or "truth" with its "ignore"')
        if self.imitate:
            self._refuse("a counterpart takes this from its run", "image sweep conditions resize truth scene ignore")
            if not self.method and not self.twin:
                raise ValueError("method: say how to imitate the run: plain, matched or twin")
            if self.twin and self.method not in {"twin", None}:
                raise ValueError(f"twin: the method {self.method} uses none")
        elif bool(self.image) == bool(self.twin):
            raise ValueError('give one of "image" (a photo, or frame:ID), "twin" and "imitate"')
        else:
            self._refuse('this needs "imitate"', "method")
        if self.matching != "direct" and self.method != "matched":
            raise ValueError('matching: this needs "method: matched"')
        if not self.twin and self.method != "twin":
            self._refuse("only a twin's frames differ from each other", "frames")
        else:
            self._refuse("a twin has its camera's size", "resize")
            if self.paste == "last":
                raise ValueError("paste: a twin lights the patch, so it is pasted first")
        return self

    def _refuse(self, reason: str, fields: str) -> None:
        if given := [name for name in fields.split() if getattr(self, name)]:
            raise ValueError(f"{given[0]}: {reason}; leave it out")
