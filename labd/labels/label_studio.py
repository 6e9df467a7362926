"""Label Studio's JSON export."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

from pydantic import AliasChoices, Field

from labd.core.errors import InvalidError
from labd.core.schema import validate
from labd.labels.labelled import Fields, LabelBuilder, Labelled, Point, ellipse, rectangle, stated_size
from labd.labels.masks import compute_bitmask_corners, compute_brush_corners
from labd.labels.text import about

_SHAPES = ("rectangle", "polygon", "ellipse", "brush", "bitmask", "vector", "keypoint", "magicwand")
_CLASS_FIELDS = (*(f"{shape}labels" for shape in _SHAPES), "labels")
_NON_REGION_TYPES = {
    "choices",
    "textarea",
    "taxonomy",
    "rating",
    "number",
    "datetime",
    "relation",
    "pairwise",
    "ranker",
}
_CURVE_SAMPLE_COUNT = 64
_DEFAULT_HANDLE_FRACTION = 0.3
"""Where Label Studio puts the missing control point of a curve, as a fraction of the chord."""


class _Position(Fields):
    x: float
    y: float


class _Vertex(_Position):
    is_bezier: bool | None = Field(None, alias="isBezier")
    incoming_control: _Position | None = Field(None, alias="controlPoint1")
    outgoing_control: _Position | None = Field(None, alias="controlPoint2")
    id: str | None = None
    previous_id: str | None = Field(None, alias="prevPointId")


class _Value(Fields):
    """In percent of the image."""

    classes: list[str] = Field([], validation_alias=AliasChoices(*_CLASS_FIELDS))
    x: float | None = None
    y: float | None = None
    width: float | None = None
    height: float | None = None
    radius_x: float | None = Field(None, alias="radiusX")
    radius_y: float | None = Field(None, alias="radiusY")
    rotation: float = 0
    points: tuple[Point, ...] | None = None
    vertices: list[_Vertex] | None = None
    closed: bool = False
    rle: list[int] | None = None
    bitmask_url: str | None = Field(None, alias="imageDataURL")


class _Result(Fields):
    id: str | None = None
    type: str
    value: dict[str, Any] = Field(default_factory=dict)
    original_width: float | None = None
    original_height: float | None = None


class _Annotation(Fields):
    result: list[_Result]
    was_cancelled: bool = False
    ground_truth: bool = False
    updated_at: str | None = None


class _Task(Fields):
    data: dict[str, Any]
    annotations: list[_Annotation] = Field([], validation_alias=AliasChoices("annotations", "completions"))


def read_label_studio(tasks: list[object]) -> Iterator[tuple[str, Labelled]]:
    for number, fields in enumerate(tasks, 1):
        with about(f"task {number}"):
            task = validate(_Task, fields)
            done = [annotation for annotation in task.annotations if not annotation.was_cancelled]
            if not done:
                continue
            image = _image(task.data)
        chosen = max(reversed(done), key=lambda each: (each.ground_truth, each.updated_at or ""))
        builder = LabelBuilder()
        if len(done) > 1:
            description = "Tasks with several annotations, of which only the ground truth or the latest is used"
            builder.add_note(description, f"task {number}")
        size = _add_regions(builder, chosen.result, number)
        yield image, builder.build_labels(size)


def _image(data: dict[str, Any]) -> str:
    texts = [text for text in ([data["image"]] if "image" in data else data.values()) if isinstance(text, str)]
    if len(texts) != 1:
        raise InvalidError('it is not clear which field of "data" is the image; call that field "image"')
    _, separator, local_path = texts[0].partition("?d=")
    # A local file's path is not form-encoded, so "+", "&" and "#" are part of its name.
    path = local_path if separator else urlsplit(texts[0]).path if texts[0].startswith("http") else texts[0]
    return re.sub(r"^/data/upload/\d+/", "", unquote(path))


def _add_regions(builder: LabelBuilder, results: list[_Result], task_number: int) -> tuple[int, int] | None:
    """Add the regions among `results` to `builder`, and return the image size that they state."""
    # A shape drawn with a separate list of labels is written twice, and only the second has the class.
    classified_ids = {result.id for result in results if result.type in _CLASS_FIELDS}
    shapes = {result.id: result.value for result in results if result.type in _SHAPES}
    regions = [
        result
        for result in results
        if result.type not in _NON_REGION_TYPES and not (result.type in _SHAPES and result.id in classified_ids)
    ]
    sizes = {stated_size(region.original_width, region.original_height) for region in regions}
    size = next(iter(sizes), None)
    for region in regions:
        location = f"task {task_number}: region {region.id}"
        if region.type not in {*_SHAPES, *_CLASS_FIELDS}:
            raise InvalidError(f'{location} has the unsupported type "{region.type[:100]}"; draw it as a rectangle')
        if len(sizes) > 1 or size is None:
            raise InvalidError(f"{location}: a task needs one original_width and original_height; export it again")
        value = validate(_Value, shapes.get(region.id, {}) | region.value, location)
        with about(location):
            outline = _compute_outline(value, *size)
        if outline is None:
            builder.skip_shape(location)
            continue
        if len(value.classes) > 1:
            builder.add_note("Regions with several classes, which become one object of each class", location)
        for label in value.classes or [""]:
            builder.add_box(label, outline, location)
    return size


def _compute_outline(value: _Value, width: int, height: int) -> list[Point] | None:
    """Return points in pixels whose bounding box is the region's, or None for a keypoint or an open path."""
    x_scale = width / 100
    y_scale = height / 100
    if value.rle is not None:
        return compute_brush_corners(bytes(value.rle), width, height)
    if value.bitmask_url is not None:
        return compute_bitmask_corners(value.bitmask_url, width, height)
    if value.vertices is not None:
        return [(x * x_scale, y * y_scale) for x, y in _sample_closed_path(value.vertices)] if value.closed else None
    if value.points is not None:
        return [(x * x_scale, y * y_scale) for x, y in value.points]
    if value.x is None or value.y is None:
        raise InvalidError("it has no coordinates; export it again")
    x = value.x * x_scale
    y = value.y * y_scale
    if value.width is not None and value.height is not None:
        return rectangle(x, y, value.width * x_scale, value.height * y_scale, value.rotation, (x, y))
    if value.radius_x is not None and value.radius_y is not None:
        return ellipse(x, y, value.radius_x * x_scale, value.radius_y * y_scale, value.rotation)
    return None


def _sample_closed_path(vertices: list[_Vertex]) -> Iterator[Point]:
    """Yield each vertex, and points along each cubic Bézier segment."""
    by_id = {vertex.id: vertex for vertex in vertices if vertex.id}
    for index, vertex in enumerate(vertices):
        yield vertex.x, vertex.y
        previous = by_id.get(vertex.previous_id or "", vertices[index - 1])
        if not (previous.is_bezier or vertex.is_bezier):
            continue
        start = complex(previous.x, previous.y)
        end = complex(vertex.x, vertex.y)
        handle = (end - start) * _DEFAULT_HANDLE_FRACTION
        first = _choose_control_point(previous, previous.outgoing_control, start + handle)
        second = _choose_control_point(vertex, vertex.incoming_control, end - handle)
        for step in range(1, _CURVE_SAMPLE_COUNT):
            t = step / _CURVE_SAMPLE_COUNT
            point = (1 - t) ** 3 * start + 3 * t * (1 - t) * ((1 - t) * first + t * second) + t**3 * end
            yield point.real, point.imag


def _choose_control_point(vertex: _Vertex, control: _Position | None, default: complex) -> complex:
    return complex(control.x, control.y) if vertex.is_bezier and control else default
