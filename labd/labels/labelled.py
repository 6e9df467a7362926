"""What a label file says about one image, whatever its format."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pydantic import BaseModel, ConfigDict

from labd.core.classes import class_name
from labd.core.errors import InvalidError
from labd.core.truth import TrueBox
from labd.labels.text import printable

Point = tuple[float, float]


class Fields(BaseModel):
    """Part of another tool's file, of which only some fields matter."""

    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True, str_strip_whitespace=True)


@dataclass(frozen=True, slots=True)
class LabelNote:
    """One shape, file or image that was left out or repaired."""

    description: str
    """A plural noun phrase, by which notes are counted."""
    location: str


@dataclass(frozen=True)
class Labelled:
    boxes: list[TrueBox]
    size: tuple[int, int] | None = None
    """Width and height of the image that was labelled, if the file says."""
    relative: bool = False
    """The boxes are in shares of the image's width and height, not pixels."""
    notes: Sequence[LabelNote] = field(default=(), compare=False)
    path: str = field(default="", compare=False)
    """The label file."""
    stated_image: str | None = field(default=None, compare=False)
    """The image name inside a VOC or LabelMe file, if it differs from the file's own name."""
    is_yolo: bool = field(default=False, compare=False)

    def in_pixels(self, width: int, height: int) -> list[TrueBox]:
        """The boxes on an upright image of this size, cut off at its edges as a detector's are."""
        own_width, own_height = (1, 1) if self.relative else self.size or (width, height)
        across, down = width / own_width, height / own_height
        # Resizing rounds each side to a whole pixel.
        if self.size and abs(across / down - 1) > 1 / min(width, height, *self.size) + 0.002:
            turned = math.isclose(width / own_height, height / own_width, rel_tol=0.01)
            raise InvalidError(
                f"the labels are for an image of {own_width} × {own_height}, but this one is {width} × {height}; "
                + ("label it upright, as a photo viewer shows it" if turned else "use the image that was labelled")
            )
        boxes = []
        for box in self.boxes:
            x1, x2 = (min(max(x * across, 0.0), float(width)) for x in (box.x1, box.x2))
            y1, y2 = (min(max(y * down, 0.0), float(height)) for y in (box.y1, box.y2))
            if x1 >= x2 or y1 >= y2:
                raise InvalidError(
                    f'a "{box.label}" lies outside this image of {width} × {height}; use the image that was labelled'
                )
            boxes.append(replace(box, x1=x1, y1=y1, x2=x2, y2=y2))
        return boxes


def stated_size(width: float | None, height: float | None) -> tuple[int, int] | None:
    """Tools write 0 for a size that they could not read."""
    return (round(width), round(height)) if width and height and min(width, height) >= 1 else None


class LabelBuilder:
    """Collects one image's boxes, with a note for each shape that does not become an object."""

    def __init__(self) -> None:
        self._boxes: dict[TrueBox, None] = {}
        self._notes: list[LabelNote] = []

    def add_box(self, label: str, points: Sequence[Point], location: str, crowd: bool = False) -> None:
        """Add the upright box around `points`."""
        xs = [x for x, _ in points]
        ys = [y for _, y in points]
        if len(label.strip()) > 200:
            raise InvalidError(f"{location}: a class name may have at most 200 characters; shorten it")
        if not all(map(math.isfinite, xs + ys)):
            raise InvalidError(f'{location}: this "{label}" has a coordinate that is not finite; redraw it')
        if not label.strip():
            self.add_note("Shapes left out because they have no class", location)
            return
        name = class_name(printable(label, location))
        if len(set(xs)) < 2 or len(set(ys)) < 2:
            self.add_note("Boxes left out because they have no width or no height", location)
            return
        box = TrueBox(name, min(xs), min(ys), max(xs), max(ys), crowd=crowd)
        if box in self._boxes:
            self.add_note("Boxes left out because they duplicate another exactly", location)
        elif crowd:
            self.add_note("Crowds and difficult objects, which count as neither hit nor miss", location)
        self._boxes[box] = None

    def skip_shape(self, location: str) -> None:
        """Record a point, a line or another shape that encloses no area."""
        self.add_note("Points, lines and other shapes left out because they are not regions", location)

    def add_note(self, description: str, location: str) -> None:
        self._notes.append(LabelNote(description, location))

    def build_labels(self, size: tuple[int, int] | None = None) -> Labelled:
        return Labelled(list(self._boxes), size, notes=self._notes)


def parse_rotation(attribute: object) -> float:
    """Return the degrees in CVAT's `rotation` attribute, or 0 for a user's attribute of that name, such as "left"."""
    try:
        degrees = float(str(attribute))
    except ValueError:
        return 0
    return degrees if math.isfinite(degrees) else 0


def rotate_about_center(x1: float, y1: float, x2: float, y2: float, degrees: float) -> list[Point]:
    """Return the corners of a box that is rotated clockwise about its center, as CVAT defines `rotation`."""
    if not degrees:
        return [(x1, y1), (x2, y2)]
    return rectangle(x1, y1, x2 - x1, y2 - y1, degrees, ((x1 + x2) / 2, (y1 + y2) / 2))


def rectangle(x: float, y: float, width: float, height: float, degrees: float, pivot: Point) -> list[Point]:
    """Its corners, turned clockwise about `pivot`."""
    corners = [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]
    if not degrees:
        return corners
    turn, centre = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees))), complex(*pivot)
    turned = [centre + (complex(*corner) - centre) * turn for corner in corners]
    return [(corner.real, corner.imag) for corner in turned]


def ellipse(x: float, y: float, radius_x: float, radius_y: float, degrees: float) -> list[Point]:
    """Two corners of the box round it."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    across, down = math.hypot(radius_x * cos, radius_y * sin), math.hypot(radius_x * sin, radius_y * cos)
    return [(x - across, y - down), (x + across, y + down)]
