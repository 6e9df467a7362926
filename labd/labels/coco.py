"""COCO's JSON."""

from collections.abc import Iterator
from typing import Any

from labd.core.errors import InvalidError
from labd.core.schema import validate
from labd.labels.labelled import Fields, LabelBuilder, Labelled, Point, parse_rotation, rotate_about_center, stated_size


class _Image(Fields):
    id: str
    file_name: str
    width: float | None = None
    height: float | None = None


class _Category(Fields):
    id: str
    name: str


class _Annotation(Fields):
    image_id: str
    category_id: str
    bbox: list[float] | None = None
    segmentation: Any = None
    attributes: Any = None
    iscrowd: bool | None = None


class _Polygons(Fields):
    segmentation: list[list[float]]


class _File(Fields):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


def read_coco(document: object) -> Iterator[tuple[str, Labelled]]:
    file = validate(_File, document)
    names = {category.id: category.name for category in file.categories}
    builders = {image.id: LabelBuilder() for image in file.images}
    if len(builders) < len(file.images) or any(names[each.id] != each.name for each in file.categories):
        raise InvalidError("two images, or two categories, have the same id; give each its own")
    file_names = {image.id: image.file_name for image in file.images}
    for index, annotation in enumerate(file.annotations):
        location = f"annotations.{index}"
        if annotation.image_id not in builders:
            raise InvalidError(f'{location}: no image has the id {annotation.image_id[:100]}; add it to "images"')
        if annotation.category_id not in names:
            raise InvalidError(
                f'{location}: no category has the id {annotation.category_id[:100]}; add it to "categories"'
            )
        location += f' of "{file_names[annotation.image_id][:200]}"'
        outline = _compute_outline(annotation, location)
        builders[annotation.image_id].add_box(
            names[annotation.category_id], outline, location, bool(annotation.iscrowd)
        )
    for image in file.images:
        yield image.file_name, builders[image.id].build_labels(stated_size(image.width, image.height))


def _compute_outline(annotation: _Annotation, location: str) -> list[Point]:
    if not annotation.bbox and annotation.segmentation and isinstance(annotation.segmentation, list):
        polygons = validate(_Polygons, {"segmentation": annotation.segmentation}, location).segmentation
        return [point for polygon in polygons for point in zip(polygon[::2], polygon[1::2], strict=False)]
    if not annotation.bbox or len(annotation.bbox) != 4:
        raise InvalidError(f"{location}: bbox must be [x, y, width, height], unless there is a polygon segmentation")
    x, y, width, height = annotation.bbox
    rotation = annotation.attributes.get("rotation") if isinstance(annotation.attributes, dict) else None
    # The bbox of a segmentation already encloses the rotated shape.
    degrees = 0 if annotation.segmentation else parse_rotation(rotation)
    return rotate_about_center(x, y, x + width, y + height, degrees)
