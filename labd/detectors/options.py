"""What a plan may set for a detector, checked in the same way for every family."""

from collections.abc import Sequence

from pydantic import JsonValue

from labd.core.classes import spell
from labd.core.errors import InvalidError, nearest
from labd.core.scoring import DetectorRequest, Identity
from labd.detectors.interface import Size

MAX_SIZE = 4096
AFTER_THE_NETWORK = ("min_confidence", "classes", "iou")
"""Settings that leave the network alone, so that plans which differ only in them share one conversion."""


def input_size(request: DetectorRequest, default: Size, stride: int) -> Size:
    if (size := request.size) is None:
        return default
    if size % stride or not 0 < size <= MAX_SIZE:
        usable = min(max(round(size / stride), 1), MAX_SIZE // stride) * stride
        rule = f"a multiple of {stride} up to" if stride > 1 else "from 1 to"
        raise InvalidError(f'detector "{request.model}": size must be {rule} {MAX_SIZE}, not {size}; use {usable}')
    return size, size


def iou(request: DetectorRequest, default: float | None) -> float | None:
    """`default` is None for a detector without NMS."""
    if request.nms_iou is None:
        return default
    if default is None:
        raise InvalidError(f'detector "{request.model}" picks its own boxes and has no NMS; leave nms_iou out')
    if not 0 <= request.nms_iou <= 1:
        raise InvalidError(f'detector "{request.model}": nms_iou must be from 0 to 1, not {request.nms_iou}')
    return float(request.nms_iou)


def classes(request: DetectorRequest, labels: Sequence[str]) -> list[JsonValue] | None:
    """The wanted labels in the detector's own order and spelling, so that equal wishes give one identity."""
    if request.classes is None:
        return None
    wanted = [name if name in labels else spell([name])[0] for name in request.classes]
    if not wanted:
        raise InvalidError(f'detector "{request.model}": classes is empty; leave it out to keep them all')
    for name in wanted:
        if name not in labels:
            raise InvalidError(f'detector "{request.model}" has no class "{name[:100]}"; {nearest(name, labels)}')
    return [label for label in labels if label in wanted]


def class_indices(identity: Identity) -> tuple[int, ...] | None:
    wanted = identity.settings.get("classes")
    return tuple(identity.labels.index(str(name)) for name in wanted) if isinstance(wanted, list) else None
