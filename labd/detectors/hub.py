"""Copies of Hugging Face repositories: safetensors weights and their settings, at one revision, and nothing else."""

import json
import re
from pathlib import Path
from typing import Any

from labd.core.errors import InvalidError, UnavailableError
from labd.detectors import cache

PREFIX = "hf:"
EXAMPLE = "hf:facebook/detr-resnet-50"
_NAME = re.compile(rf"{PREFIX}(\w[\w.-]{{0,95}}/\w[\w.-]{{0,95}})", re.ASCII)
_FILES = re.compile(r"(|preprocessor_|processor_)config\.json|model(-\d+-of-\d+)?\.safetensors(\.index\.json)?")
_TIMEOUT_S = 10


def snapshot(model: str, cache_folder: Path, revision: str | None = None) -> Path:
    """A folder named for its revision. With none asked for, a copy that is here wins over the hub's newest."""
    copies = _get_snapshots_directory(model, cache_folder)
    if present := list_snapshots(model, cache_folder, revision):
        return max(present, key=lambda folder: folder.stat().st_mtime)
    from huggingface_hub import errors

    try:
        return _fetch(model.removeprefix(PREFIX), revision, copies)
    except InvalidError:
        raise
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise InvalidError(
            f'detector "{model}" is not on the Hugging Face hub, or needs an HF_TOKEN; '
            f"check the name (for example, {EXAMPLE})"
        ) from error
    except Exception as error:  # The hub's client lets its transport's errors through, and they share no class.
        reason = str(error).strip().partition("\n")[0]
        raise UnavailableError(
            f'detector "{model}" could not be downloaded ({reason}); try again when the hub can be reached'
        ) from error


def list_snapshots(model: str, cache_directory: Path, revision: str | None = None) -> list[Path]:
    """Return the downloaded copies of `model`, at `revision` if that is given."""
    entries = _get_snapshots_directory(model, cache_directory).glob(revision or "[!.]*")
    return [entry for entry in entries if entry.is_dir()]


def _get_snapshots_directory(model: str, cache_directory: Path) -> Path:
    if not (match := _NAME.fullmatch(model)):
        raise InvalidError(f'detector "{model[:100]}" is not of the form hf:ORG/NAME; for example, {EXAMPLE}')
    return cache_directory / "huggingface" / match[1]


def _fetch(repository: str, revision: str | None, copies: Path) -> Path:
    from huggingface_hub import hf_hub_download, model_info

    # Unlike a download, this is not retried, so a lab with no network hears at once.
    info = model_info(repository, revision=revision, timeout=_TIMEOUT_S)
    names = {file.rfilename for file in info.siblings or () if _FILES.fullmatch(file.rfilename)}
    refusal = f'detector "{PREFIX}{repository}" %s; choose a repository like {EXAMPLE}'

    def fill(draft: Path) -> None:
        hf_hub_download(repository, "config.json", revision=info.sha, local_dir=draft)
        if not any(name.endswith("ForObjectDetection") for name in read_config(draft).get("architectures") or ()):
            raise InvalidError(refusal % "is not an object-detection model")
        for name in sorted(names - {"config.json"}):
            hf_hub_download(repository, name, revision=info.sha, local_dir=draft)

    if "config.json" not in names:
        raise InvalidError(refusal % "is not a transformers model")
    if not any(name.endswith(".safetensors") for name in names):
        raise InvalidError(refusal % "has no safetensors weights, and other formats can run code")
    return cache.kept_folder(copies / str(info.sha), fill)


def read_config(folder: Path) -> dict[str, Any]:
    return dict(json.loads((folder / "config.json").read_text()))
