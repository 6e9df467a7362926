"""Where a patch is to go, as far as a set-up and a scene say."""

import re
from contextlib import suppress

from labd.core.classes import folded
from labd.core.errors import InvalidError
from labd.core.factors import Values, parse_number, show
from labd.core.placing import Placement, Point
from labd.core.scenes import CameraView, SceneObject
from labd.core.setups import is_bare

AXES = ("rotation_x", "rotation_y", "rotation_z")
_SIZE = r"(\d+(?:[.,]\d+)?)(?: ?(?:cm)? ?[x×] ?\d+(?:[.,]\d+)?)? ?(cm|%)"
"""A width, and perhaps a height."""
SIZE_IN_NAME = re.compile(rf"[ _-]*{_SIZE}$", re.IGNORECASE)


def outline(values: Values, view: CameraView) -> list[Point] | None:
    """Four corners, in shares of the picture's width and height; or one point, if the size is not known."""
    with suppress(InvalidError):  # A person can follow words that labd cannot draw.
        if not is_bare({"patch": values.get("patch", "none")}) and view.size and (centre := centre_of(values, view)):
            side = width_of(values, view)
            points = Placement(*centre, side, side, **rotations_of(values)).corners(view.size) if side else [centre]
            return [(x / view.size[0], y / view.size[1]) for x, y in points]
    return None


def target_of(values: Values, view: CameraView) -> SceneObject | None:
    """By its name, or else its class."""
    word = folded(values.get("target", ""))
    found = [each for each in view.objects if folded(each.name or each.label) == word]
    if len(found := found or [each for each in view.objects if folded(each.label) == word]) > 1:
        raise InvalidError(f"target: say which {word}: {', '.join(each.name or each.label for each in found[:20])}")
    return found[0] if found else None


def centre_of(values: Values, view: CameraView) -> Point | None:
    """The place that `position` names, or else the middle of `target`."""
    if "position" in values:
        return {folded(name): point for name, point in view.places.items()}.get(folded(values["position"]))
    target = target_of(values, view)
    return ((target.box[0] + target.box[2]) / 2, (target.box[1] + target.box[3]) / 2) if target else None


def width_of(values: Values, view: CameraView) -> float | None:
    """In pixels. `size` is in centimetres, or a share of the picture's width such as 25%; a name may end in one."""
    if "size" in values:
        found = re.fullmatch(_SIZE + "?", show(values["size"]), re.IGNORECASE)
    else:
        found = SIZE_IN_NAME.search(show(values["patch"]))
    if not found or not view.size:
        return None
    return float(found[1].replace(",", ".")) * (view.size[0] / 100 if found[2] == "%" else view.pixels_per_cm or 0)


def rotations_of(values: Values) -> dict[str, float]:
    """`rotation` is about `axis`, which is z unless given."""
    if (axis := f"rotation_{values.get('axis', 'z')}".lower()) not in AXES:
        raise InvalidError(f'axis: "{values["axis"]}" is not x, y or z')
    given = ({axis: values["rotation"]} if "rotation" in values else {}) | values
    try:
        return {name: parse_number(given[name], -360, 360, "°|deg|degrees") for name in AXES if name in given}
    except ValueError as error:
        raise InvalidError(f"rotation: {error}") from None
