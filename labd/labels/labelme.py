"""LabelMe's JSON, one file to an image."""

import math
from collections import defaultdict

from pydantic import Field

from labd.core.schema import validate
from labd.labels.labelled import Fields, LabelBuilder, Labelled, Point, ellipse, stated_size

_NO_OBJECT = {"__ignore__", "_background_"}
_NO_AREA = {"point", "points", "line", "linestrip"}


class _Shape(Fields):
    label: str
    points: list[Point]
    shape_type: str | None = None
    group_id: str | None = None
    difficult: bool | None = None


class _File(Fields):
    shapes: list[_Shape]
    path: str = Field(alias="imagePath")
    width: float | None = Field(None, alias="imageWidth")
    height: float | None = Field(None, alias="imageHeight")


def read_labelme(document: object) -> tuple[str, Labelled]:
    """Return the image name that the file states, and its labels."""
    file = validate(_File, document)
    builder = LabelBuilder()
    firsts: dict[tuple[str, str], int] = {}
    outlines: dict[int, list[Point]] = defaultdict(list)
    for index, shape in enumerate(file.shapes):
        if shape.label in _NO_OBJECT:
            builder.add_note("Shapes left out because their class is __ignore__ or _background_", f"shapes.{index}")
            continue
        if shape.shape_type in _NO_AREA:
            builder.skip_shape(f"shapes.{index}")
            continue
        points = shape.points
        if shape.shape_type == "circle" and len(points) == 2:
            points = ellipse(*points[0], math.dist(*points), math.dist(*points), 0)
        # Shapes of one class and group are the visible parts of one object.
        first = index if shape.group_id is None else firsts.setdefault((shape.label, shape.group_id), index)
        outlines[first] += points
    for index, points in outlines.items():
        builder.add_box(file.shapes[index].label, points, f"shapes.{index}", bool(file.shapes[index].difficult))
    return file.path, builder.build_labels(stated_size(file.width, file.height))
