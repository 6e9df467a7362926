"""Which module handles which kind of weights: labd's own, and those that a lab installs."""

import functools
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import cast

from labd.core.errors import InvalidError, nearest
from labd.core.scoring import DetectorRequest, Folders, Identity
from labd.detectors import darknet, exports, hub, huggingface, libraries, weights, yolo
from labd.detectors.interface import Family

GROUP = "labd.detectors"
_OWN: dict[str, Family] = {
    yolo.FAMILY: yolo,
    darknet.FAMILY: darknet,
    exports.CLASSIC: exports,
    exports.ULTRALYTICS: exports,
    huggingface.FAMILY: huggingface,
}
_BUILT_IN: dict[str, Family] = {**dict.fromkeys(yolo.ADDRESSES, yolo), **dict.fromkeys(darknet.BUILT_IN, darknet)}
_SUFFIXES: dict[str | tuple[str, ...], Family] = {exports.SUFFIXES: exports, darknet.SUFFIXES: darknet, ".pt": yolo}
_RECORDED_AS = {"min_confidence": "min_confidence", "size": "input_size", "classes": "classes", "nms_iou": "iou"}


def describe(request: DetectorRequest, folders: Folders) -> Identity:
    prefix, colon, _ = request.model.partition(":")
    if request.model.startswith(hub.PREFIX):
        return huggingface.describe(request, folders)
    if colon and prefix in _installed():
        return _describe_installed(_installed()[prefix], request, folders)
    return _for_file(request.model, folders.models).describe(request, folders)


def needs_download(model: str, folders: Folders) -> bool:
    """Return whether `describe` would download files for `model`. What an installed family does is not known."""
    if model.startswith(hub.PREFIX):
        return not hub.list_snapshots(model, folders.cache)
    return yolo.needs_download(model, folders) or darknet.needs_download(model, folders)


def of(identity: Identity) -> Family:
    if identity.family in _OWN:
        return _OWN[identity.family]
    entry = _installed().get(identity.family)
    if entry is None or _package(entry) != identity.settings["package"]:
        raise InvalidError(
            f'detector "{identity.model}" came from the package {identity.settings["package"]}, which is no longer '
            "installed; install that version, or submit the plan again"
        )
    return _load(entry)


def _for_file(model: str, models: Path) -> Family:
    if model in _BUILT_IN or model.removesuffix(".pt") in yolo.ADDRESSES:
        return _BUILT_IN[model.removesuffix(".pt")]
    files = {
        name: family
        for suffixes, family in reversed(_SUFFIXES.items())
        for name in weights.listing(models)
        if name.endswith(suffixes)
    }
    if model in files:
        return files[model]
    prefixed = " or ".join(["hf:ORG/NAME", *(f"{name}:NAME" for name in _installed())])
    raise InvalidError(
        f'detector "{model[:100]}" is not a built-in name, the name of a .pt, .weights, .onnx or .torchscript file '
        f"in {models}, or {prefixed}; {nearest(model, [*files, *_BUILT_IN])}"
    )


def _describe_installed(entry: EntryPoint, request: DetectorRequest, folders: Folders) -> Identity:
    identity = _load(entry).describe(request, folders)
    for option, setting in _RECORDED_AS.items():
        # Ignored in silence, it would label the numbers with something that did not make them.
        if getattr(request, option) is not None and identity.settings.get(setting) is None:
            raise InvalidError(f'detector "{request.model}" does not take {option}: its settings have no "{setting}"')
    settings = identity.settings | {"package": _package(entry)}
    return identity.model_copy(update={"model": request.model, "family": entry.name, "settings": settings})


@functools.cache
def _installed() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=GROUP) if entry.name not in _OWN}


@functools.cache
def _package(entry: EntryPoint) -> str:
    return f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.value


@functools.cache
def _load(entry: EntryPoint) -> Family:
    try:
        with libraries.building():
            return cast(Family, entry.load())
    except Exception as error:  # Importing a lab's code can raise anything.
        raise InvalidError(
            f'the detector family "{entry.name}" cannot be imported ({error!r}); repair the package {_package(entry)}'
        ) from error
