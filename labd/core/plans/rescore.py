"""Resolves the detectors of a rescore against the run's plan and the detectors that it already has."""

from typing import Any

from pydantic import Field

from labd.core.plans.common import Detecting, DetectorChoice, DetectorOptions
from labd.core.plans.photosim import FigureDetector
from labd.core.scoring import Identity, get_default_label


class RescoreSelection(Detecting):
    """Each entry has its own options. The outer `nms_iou` is the plan's, for an entry that has NMS and sets none."""

    detectors: list[FigureDetector] = Field(max_length=16)  # type: ignore[assignment]


def resolve_rescore(request: Detecting, plan: dict[str, Any], run_detectors: dict[str, Identity]) -> RescoreSelection:
    """Complete the options that `request` leaves out. `run_detectors` is keyed by each detector's name in the tables.

    A name that the run already has takes that detector's options, so that it is retried and not added a second time.
    Any other takes the plan's, so that its numbers are comparable.
    """
    request_options = _get_options(request)
    plan_options = {name: plan.get(name) for name in DetectorOptions.model_fields if name != "nms_iou"}
    entries = []
    for choice in request.detectors:
        inherited = _describe_existing(choice, run_detectors) or plan_options | {
            "model": choice.model,
            "name": choice.name,
        }
        entries.append(FigureDetector(**inherited | request_options | _get_options(choice)))
    return RescoreSelection(detectors=entries, nms_iou=plan.get("nms_iou"))


def _get_options(options: DetectorOptions) -> dict[str, Any]:
    return options.model_dump(include=set(DetectorOptions.model_fields), exclude_none=True)


def _describe_existing(choice: DetectorChoice, run_detectors: dict[str, Identity]) -> dict[str, Any] | None:
    """Return the entry that reproduces the run's detector of this name, if it has one."""
    label = choice.name or get_default_label(choice.model)
    if not (identity := run_detectors.get(label)):
        return None
    size = identity.settings.get("input_size")
    if isinstance(size, list):  # A plan can only ask for a square, so any other size is the model's own.
        size = size[0] if size[0] == size[-1] else None
    return {
        "model": identity.model if choice.model == label and not choice.name else choice.model,
        "name": label,
        "min_confidence": identity.settings.get("min_confidence"),
        "input_size": size,
        "classes": identity.settings.get("classes"),
        "nms_iou": identity.settings.get("iou"),
    }
