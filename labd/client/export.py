"""A run as a directory that stands alone."""

import io
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial as bind
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import filetype
import pandas as pd

from labd.client.coco import assign_file_stems, write_coco
from labd.client.connection import PATIENT
from labd.client.export_readme import format_readme
from labd.core.errors import ConflictError, GoneError, InvalidError, NotFoundError
from labd.core.huffman import with_huffman_tables
from labd.core.plans import ON_THE_RIG
from labd.core.setups import is_bare
from labd.core.simulation_mark import add_simulation_mark, format_frame_file_name
from labd.figures.wording import words

if TYPE_CHECKING:
    from labd.client.run import Run

TABLES = ("frame_metrics", "summaries", "frames", "trials", "detections", "classes", "objects")
"""`frame_metrics` is read first, so that the other tables cover its scorings even if the run is making progress."""
DOWNLOAD_THREADS = 4


def export(run: Run, output_directory: Path, images: bool, partial: bool) -> None:
    """Write `run` to `output_directory`, which appears whole or not at all."""
    if output_directory.exists() and any(output_directory.iterdir()):
        raise ConflictError(f"{output_directory} is not empty; choose another folder")
    temp_directory = output_directory.absolute().with_name(f".{output_directory.absolute().name}.part")
    shutil.rmtree(temp_directory, ignore_errors=True)
    try:
        for name in ("tables", "frames", "patches", "coco"):
            (temp_directory / name).mkdir(parents=True)
        _write_files(run, temp_directory, images, partial)
        temp_directory.replace(output_directory)
    finally:
        shutil.rmtree(temp_directory, ignore_errors=True)


def _write_files(run: Run, directory: Path, images: bool, partial: bool) -> None:
    (directory / "report.html").write_text(run.report(partial=partial), encoding="utf-8")
    initial_progress = run.refresh().progress
    _download_tables(run, directory / "tables", partial)
    truth = run.lab.connection.content(f"/v1/runs/{run.id}/truth", params={"partial": partial}, timeout=PATIENT)
    changed = run.refresh().progress != initial_progress

    frames = pd.read_parquet(directory / "tables/frames.parquet")
    image_paths = {}
    if images:
        with ThreadPoolExecutor(DOWNLOAD_THREADS) as pool:
            paths = pool.map(bind(_download_image, run, directory), frames.frame)
            image_paths = {frame_id: path for frame_id, path in zip(frames.frame, paths, strict=True) if path}
    file_names = image_paths | _predict_image_paths(run, frames[~frames.frame.isin(image_paths)])
    info = {"description": f"labd run {run.id}", "simulated": run.simulated}
    write_coco(directory, pd.read_parquet(io.BytesIO(truth)), file_names, info)
    patch_paths = _download_patches(run, directory, frames)

    provenance = run.model_dump(mode="json") | {
        "scene": run.lab.scenes.get(run.scene).model_dump(mode="json") if run.scene else None,
        "events": [event.model_dump(mode="json") for event in run.events()],
        "patches": patch_paths,
    }
    (directory / "provenance.json").write_text(json.dumps(provenance, indent=2, ensure_ascii=False), encoding="utf-8")
    readme = format_readme(run, len(image_paths), len(frames), patch_paths, changed)
    (directory / "README.md").write_text(readme, encoding="utf-8")


def _download_tables(run: Run, tables_directory: Path, partial: bool) -> None:
    for table in (name for name in TABLES if name != "objects" or run.has_truth):
        for format in ("parquet", "csv"):
            params = {"run": run.id, "format": format, "partial": partial}
            with (
                run.lab.connection.stream("GET", f"/v1/tables/{table}", params=params, timeout=PATIENT) as response,
                (tables_directory / f"{table}.{format}").open("wb") as file,
            ):
                file.writelines(response.iter_bytes())


def _download_image(run: Run, directory: Path, frame_id: int) -> str | None:
    """Return the image's path in the export, or None if the image was deleted."""
    try:
        data = with_huffman_tables(run.lab.image_bytes(frame_id))
    except GoneError:
        return None
    path = _format_image_path(run, frame_id, filetype.guess_extension(data))
    (directory / path).write_bytes(add_simulation_mark(data) if run.simulated else data)
    return path


def _predict_image_paths(run: Run, frames: pd.DataFrame) -> dict[int, str]:
    """Return the paths that the images of `frames` would have in the export."""
    extensions = pd.Series("png", frames.index)
    if run.kind in ON_THE_RIG:
        for _, camera_frames in frames.groupby("camera"):
            extensions[camera_frames.index] = _fetch_extension(run, camera_frames.frame.iloc[-1])
    elif run.kind == "media" and not run.plan.get("resize") and len(frames):
        suffixes = frames.file.map(lambda name: PurePosixPath(words(name)).suffix[1:].lower())
        suffixes = suffixes.replace({"jpeg": "jpg", "tiff": "tif"})
        extensions = extensions.mask(suffixes.isin(["jpg", "webp", "tif", "bmp"]), suffixes)
    return {
        frame_id: _format_image_path(run, frame_id, extension)
        for frame_id, extension in zip(frames.frame, extensions, strict=True)
    }


def _fetch_extension(run: Run, frame_id: int) -> str:
    try:
        return str(filetype.guess_extension(run.lab.image_bytes(frame_id)))
    except GoneError, NotFoundError:
        return "jpg"


def _format_image_path(run: Run, frame_id: int, extension: str) -> str:
    return f"frames/{format_frame_file_name(frame_id, extension, run.simulated)}"


def _download_patches(run: Run, directory: Path, frames: pd.DataFrame) -> dict[str, str | None]:
    """Return the path of each pasted patch by its value of `patch`, or None for one that has no stored file."""
    if run.kind not in {"digital", "patch"} or "patch" not in frames:
        return {}
    first_frames = frames.dropna(subset="patch").drop_duplicates("patch")
    frame_ids = {
        words(patch): frame_id
        for patch, frame_id in zip(first_frames.patch, first_frames.frame, strict=True)
        if not is_bare({"patch": patch})
    }
    paths: dict[str, str | None] = dict.fromkeys(frame_ids)
    for name, stem in assign_file_stems(frame_ids).items():
        with suppress(NotFoundError, InvalidError):
            data = run.lab.connection.content(f"/v1/frames/{frame_ids[name]}/patch", timeout=PATIENT)
            path = f"patches/{stem}.{filetype.guess_extension(data)}"
            (directory / path).write_bytes(data)
            paths[name] = path
    return paths
