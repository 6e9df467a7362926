"""The lights under which a patch is trained through a twin."""

from typing import Any

import numpy as np

from labd.core.digital import Canvas, conditions_of
from labd.core.errors import InvalidError, TooLargeError
from labd.core.factors import Values
from labd.core.plans.digital import DigitalPlan
from labd.core.plans.patch import MOST_IMAGES, PatchPlan
from labd.core.scenes import CameraView
from labd.core.twins import TwinFacts
from labd.daemon.kinds.twins import setting_of

LEVELS = 9


def of(plan: PatchPlan, facts: TwinFacts) -> list[Values]:
    """`lights` is read as a digital run's sweep is."""
    if not (sweep := plan.lights or _usual(facts)):
        return [setting_of(each, facts.factors) for each in facts.captured]
    canvas = Canvas(CameraView(), (facts.width, facts.height), {}, 60, facts.factors, facts.reference)
    try:
        conditions = conditions_of(DigitalPlan.model_construct(sweep=sweep), canvas)
    except InvalidError as error:
        raise InvalidError(f"lights.{str(error).removeprefix('sweep.')}") from None
    if other := conditions[0].keys() - {*facts.factors, "paper_hue"}:
        raise InvalidError(
            f"lights: {min(other)} is not one of the twin's lights, which are {', '.join(facts.factors)}"
        )
    if len(conditions) > MOST_IMAGES:
        raise TooLargeError(f"lights: these are {len(conditions):,} settings, and the limit is {MOST_IMAGES:,}")
    return [setting_of(each, facts.factors) for each in conditions]


def _usual(facts: TwinFacts) -> dict[str, Any]:
    """Every preset if its capture varied the colour, at levels or illuminances across those of its capture."""
    colors = {(each.get("color"), each.get("hue"), each.get("saturation")) for each in facts.captured}
    sweep: dict[str, Any] = {"color": "presets"} if "color" in facts.factors and len(colors) > 1 else {}
    for name, spaced in (("level", np.linspace), ("lux", np.geomspace)):
        amounts = {float(each[name]) for each in facts.captured if each.get(name)}
        if len(amounts) > 1 and name in facts.factors:
            return sweep | {name: [float(f"{each:.6g}") for each in spaced(min(amounts), max(amounts), LEVELS)]}
    return sweep
