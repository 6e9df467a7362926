"""The worker's calls for a patch run."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING

import cv2

from labd.core.errors import InvalidError
from labd.core.scoring import Folders, Identity, Recipe, Source
from labd.detectors import cache, libraries
from labd.imaging import sources
from labd.imaging.prints import as_png, noise_like, read_print
from labd.imaging.threads import POOL
from labd.patches.near_duplicates import Thumbnail, create_thumbnail
from labd.patches.task import Brief, Progress

if TYPE_CHECKING:
    from labd.patches.training import Trainer

_warm: list[Trainer] = []
"""At most one."""
_training = threading.Lock()
"""A slice that was cancelled still runs to its end, and the next waits for it."""


def prove(detector: Identity, folders: Folders) -> None:
    """Refuses a detector through which no gradient flows."""

    def attempt() -> None:
        with libraries.building():
            import torch

            from labd.detectors.gradients import Differentiable

            network = Differentiable(detector, folders, detector.labels[:1], "cpu")
        picture = torch.full((1, 3, *network.sizes((64, 640))[1]), 0.5, requires_grad=True)
        try:
            torch.autograd.grad(network.forward(picture)[1].sum(), picture)
        except RuntimeError as error:
            raise InvalidError(
                f'"{detector.model}" gives no gradients ({str(error).splitlines()[0]}); '
                "use its checkpoint, or export it again without optimising"
            ) from error

    libraries.confine(folders.cache)
    cache.kept_value(folders.cache, ("gradients", detector.key, cache.versions()), attempt)


def train(brief: Brief, checkpoint: Path | None, slice_s: float) -> Progress:
    libraries.confine(brief.folders.cache)
    with _training:
        if not _warm or _warm[0].brief != brief:
            _warm.clear()
            with libraries.building():
                from labd.patches.training import Trainer, best_device

                _warm.append(Trainer(brief, best_device()))
        progress = _warm[0].train(checkpoint, slice_s)
        if progress.patch:
            _warm.clear()
        return progress


def noise(patch: Path, seed: int) -> bytes:
    return as_png(noise_like(read_print(patch), seed))


def render_control(recipe: Recipe) -> bytes:
    """Return as a PNG the noise or grey control that `recipe` pastes."""
    from labd.imaging.digital import print_of
    from labd.imaging.tensors import to_pixels

    return as_png(to_pixels(print_of(recipe)))


def summarize_images(image_sources: list[Source]) -> list[tuple[Thumbnail, tuple[float, ...]]]:
    """Return the thumbnail and the mean color of each image, by which near-duplicates are found."""

    def summarize_image(source: Source) -> tuple[Thumbnail, tuple[float, ...]]:
        pixels = sources.read(source)
        return create_thumbnail(pixels), tuple(cv2.mean(pixels)[:3])

    return list(POOL.map(summarize_image, image_sources))
