"""The schema of every kind of plan."""

from typing import Any

from labd.core.errors import InvalidError, nearest
from labd.core.plans.digital import DigitalPlan
from labd.core.plans.files import Uploader
from labd.core.plans.media import MediaPlan
from labd.core.plans.patch import PatchPlan
from labd.core.plans.photosim import PhotosimPlan
from labd.core.plans.rig import CalibrationPlan, PhysicalPlan
from labd.core.plans.twin import TwinPlan
from labd.core.schema import respell, spelling, validate

Plan = PhysicalPlan | CalibrationPlan | MediaPlan | DigitalPlan | TwinPlan | PatchPlan | PhotosimPlan
ON_THE_RIG: dict[str, type[Plan]] = {"physical": PhysicalPlan, "calibration": CalibrationPlan}
COMPUTED: dict[str, type[Plan]] = {
    "media": MediaPlan,
    "digital": DigitalPlan,
    "twin": TwinPlan,
    "patch": PatchPlan,
    "photosim": PhotosimPlan,
}
KINDS = ON_THE_RIG | COMPUTED


def parse_plan(document: dict[str, Any], uploader: Uploader | None = None) -> Plan:
    try:
        fields = respell(document)
    except ValueError as error:
        raise InvalidError(str(error)) from None
    kind = spelling(fields.get("kind") or "physical")
    if kind not in KINDS:
        raise InvalidError(f'kind: unknown kind "{kind[:100]}": {nearest(kind, KINDS)}')
    if not fields.get("kind") and (strange := fields.keys() - {*PhysicalPlan.model_fields, "detector"}):
        fitting = [f'"kind: {name}"' for name, model in KINDS.items() if strange <= model.model_fields.keys()]
        if fitting:
            raise InvalidError(f"{min(strange)}: a plan with this field needs {' or '.join(fitting)}")
    return validate(KINDS[kind], fields, context={"uploader": uploader})
