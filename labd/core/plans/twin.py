"""The plan of a twin run."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from labd.core.plans.common import BasePlan, RunId
from labd.core.plans.files import File
from labd.core.schema import Choice, Schema


class Proof(Schema):
    """A picture whose print has stood in the scene. It shows the twin how prints look there."""

    file: File
    run: RunId | None = None
    """The physical run that saw it, if that is not the twin's own."""


class TwinPlan(BasePlan):
    kind: Choice[Literal["twin"]] = "twin"
    run: RunId
    """The physical run whose frames it is fitted from."""
    camera: Choice[str] | None = None
    setup: int | None = Field(None, ge=1)
    """As in the column `setup` of that run's trials."""
    proof: (
        Annotated[Proof, BeforeValidator(lambda typed: {"file": typed} if isinstance(typed, str) else typed)] | None
    ) = None
