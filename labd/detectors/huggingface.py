"""Object detectors from the Hugging Face hub, scored with their own processor and post-processing."""

from functools import lru_cache
from pathlib import Path
from typing import cast

from labd.core.classes import spell
from labd.core.scoring import DetectorRequest, Folders, Identity
from labd.detectors import cache, hub, libraries, options, weights
from labd.detectors.interface import Detector

FAMILY = "transformers"


def describe(request: DetectorRequest, folders: Folders) -> Identity:
    options.iou(request, None)
    options.input_size(request, (0, 0), stride=1)
    folder = hub.snapshot(request.model, folders.cache)
    hashes = _hashes(folder, folders.cache)

    def prove() -> list[str]:
        with libraries.building():
            from labd.detectors.huggingface_network import proven_names

            return proven_names(request.model, folder, request.size)

    labels = spell(cache.kept_value(folders.cache, (FAMILY, hashes, request.size, cache.versions()), prove))
    return Identity(
        model=request.model,
        family=FAMILY,
        weights_sha256=hashes[0],
        revision=folder.name,
        settings={
            "min_confidence": request.min_confidence,
            "input_size": request.size,
            "classes": options.classes(request, labels),
            "config_sha256": hashes[1],
        },
        labels=labels,
    )


def detector(identity: Identity, folders: Folders) -> Detector:
    folder, settings = hub.snapshot(identity.model, folders.cache, identity.revision), identity.settings
    if _hashes(folder, folders.cache) != (identity.weights_sha256, settings["config_sha256"]):
        raise weights.changed(identity.model, identity.weights_sha256)
    floor, size = cast(float, settings["min_confidence"]), cast(int | None, settings.get("input_size"))
    return _detector(folder, floor, size, options.class_indices(identity))


@lru_cache(maxsize=16)
def _detector(folder: Path, min_confidence: float, size: int | None, classes: tuple[int, ...] | None) -> Detector:
    with libraries.building():
        from labd.detectors.huggingface_network import Transformer

        return Transformer(folder, min_confidence, size, classes)


def _hashes(folder: Path, cache_folder: Path) -> tuple[str, str]:
    """Of the weights, and of the settings: the processor's decide the numbers as much as the weights do."""

    def combined(pattern: str) -> str:
        hashes = [cache.sha256(file, cache_folder) for file in sorted(folder.glob(pattern))]
        return hashes[0] if len(hashes) == 1 else cache.digest(hashes)

    return combined("*.safetensors"), combined("*.json")
