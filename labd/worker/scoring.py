"""The worker's calls about detectors. Each may run in several threads at once."""

from dataclasses import replace

from labd.core.photosim import RENDERER
from labd.core.plans.photosim import FigureRequest
from labd.core.scoring import DetectorRequest, Folders, Identity, Scored, ScoreTask
from labd.detectors import families, libraries, loaded
from labd.detectors.pipeline import score_files


def describe(request: DetectorRequest, folders: Folders) -> Identity:
    """Find or fetch the model, prove that it detects objects, and pin everything that decides its numbers."""
    libraries.confine(folders.cache)
    if isinstance(request, FigureRequest):
        identity = families.describe(replace(request, nms_iou=None), folders)
        if identity.settings.get("iou") is None:
            return identity
    return families.describe(request, folders)


def describe_if_downloaded(request: DetectorRequest, folders: Folders) -> Identity | None:
    """Return what `describe` returns, or None if that would download the model."""
    return None if families.needs_download(request.model, folders) else describe(request, folders)


def score(task: ScoreTask) -> Scored:
    libraries.confine(task.folders.cache)
    if any(file.recipe and file.recipe.renderer == RENDERER for file in task.files):
        with libraries.building():
            from labd.camouflage import scoring

        return scoring.score(task)
    detector, runtime = loaded.load(task.detector, task.folders)
    return Scored(score_files(detector, runtime, task.files), runtime.name)
