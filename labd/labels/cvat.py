"""CVAT's XML for images."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from labd.core.errors import InvalidError
from labd.core.schema import validate
from labd.labels.labelled import Fields, LabelBuilder, Labelled, Point, ellipse, rotate_about_center, stated_size
from labd.labels.text import about


class _Image(Fields):
    name: str
    width: float | None = None
    height: float | None = None


class _Box(Fields):
    xtl: float
    ytl: float
    xbr: float
    ybr: float
    rotation: float = 0

    def outline(self) -> list[Point]:
        return rotate_about_center(self.xtl, self.ytl, self.xbr, self.ybr, self.rotation)


class _Ellipse(Fields):
    cx: float
    cy: float
    rx: float
    ry: float
    rotation: float = 0


class _Mask(Fields):
    left: float
    top: float
    width: float
    height: float


class _Polygon(Fields):
    points: list[Point]


def read_cvat(root: Element) -> Iterator[tuple[str, Labelled]]:
    if root.find("track") is not None:
        raise InvalidError('this has tracks through a video; export it as "CVAT for images"')
    for number, element in enumerate(root.findall("image"), 1):
        image = validate(_Image, element.attrib, f"image {number}")
        builder = LabelBuilder()
        for count, shape in enumerate(element, 1):
            where = f'image "{image.name[:200]}", shape {count}'
            with about(where):
                outline = _outline(shape)
            if outline:
                builder.add_box(shape.get("label", ""), outline, where)
            else:
                builder.skip_shape(where)
        yield image.name, builder.build_labels(stated_size(image.width, image.height))


def _outline(shape: Element) -> list[Point] | None:
    match shape.tag:
        case "box":
            return validate(_Box, shape.attrib).outline()
        case "polygon":
            return validate(_Polygon, {"points": [xy.split(",") for xy in shape.get("points", "").split(";")]}).points
        case "ellipse":
            oval = validate(_Ellipse, shape.attrib)
            return ellipse(oval.cx, oval.cy, oval.rx, oval.ry, oval.rotation)
        case "mask":
            mask = validate(_Mask, shape.attrib)
            return [(mask.left, mask.top), (mask.left + mask.width, mask.top + mask.height)]
    return None
