"""The fields of a plan that name files. Validation hands each to the caller, so that a client can upload it."""

from typing import Annotated, Protocol

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from labd.core.factors import MAX_STEPS
from labd.core.plans.common import Name
from labd.core.schema import OneOrMore


class Uploader(Protocol):
    """Each method returns what the daemon is to be told, and leaves `asset:ID` and `frame:ID` as they are."""

    def file(self, entry: str) -> str: ...

    def pictures(self, entries: list[str]) -> list[str]: ...

    def labels(self, entries: list[str]) -> list[str]: ...


def _through(method: str) -> AfterValidator:
    def hand_over(value: object, info: ValidationInfo) -> object:
        uploader = (info.context or {}).get("uploader")
        return getattr(uploader, method)(value) if uploader else value

    return AfterValidator(hand_over)


File = Annotated[Name, _through("file")]
TwinFile = Annotated[File, BeforeValidator(lambda typed: f"run:{typed}" if str(typed).isdigit() else typed)]
"""A bare number is a twin run."""
Pictures = Annotated[OneOrMore[Name], Field(max_length=MAX_STEPS), _through("pictures")]
"""Files, folders and patterns."""
Labels = Annotated[OneOrMore[Name], Field(max_length=100), _through("labels")]
"""Label files, folders of them and zips."""
