"""Pascal VOC's XML, one file to an image."""

from xml.etree.ElementTree import Element

from labd.core.schema import validate
from labd.labels.labelled import Fields, LabelBuilder, Labelled, parse_rotation, rotate_about_center, stated_size


class _Size(Fields):
    width: float | None = None
    height: float | None = None


class _Object(Fields):
    name: str = ""
    difficult: bool = False
    xmin: float
    ymin: float
    xmax: float
    ymax: float


def read_voc(root: Element) -> tuple[str, Labelled]:
    """Return the image name that the file states, which may be empty, and its labels."""
    builder = LabelBuilder()
    for number, element in enumerate(root.findall("object"), 1):
        location = f"object {number}"
        box = validate(_Object, _texts([*element, *element.findall("bndbox/*")]), location)
        degrees = parse_rotation(element.findtext("attributes/attribute[name='rotation']/value"))
        outline = rotate_about_center(box.xmin, box.ymin, box.xmax, box.ymax, degrees)
        builder.add_box(box.name, outline, location, box.difficult)
    size = validate(_Size, _texts(root.findall("size/*")), "size")
    return root.findtext("filename", "").strip(), builder.build_labels(stated_size(size.width, size.height))


def _texts(elements: list[Element]) -> dict[str, str]:
    texts = {element.tag: (element.text or "").strip() for element in elements}
    return {tag: text for tag, text in texts.items() if text not in {"", "Unspecified"}}
