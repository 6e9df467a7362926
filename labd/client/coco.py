"""Writes an export's tables in COCO's format, so that pycocotools computes the mAP that labd does."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic_core import to_json

from labd.analysis.matching import THRESHOLD
from labd.core.classes import COCO_CLASS_NAMES
from labd.core.digital import PER_TRIAL
from labd.figures.charts import slug

EVALUATION_CODE = """\
import json
from pathlib import Path

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

truth = COCO("coco/annotations.json")
info = truth.dataset["info"]


def evaluate(detector, row=None):
    images = [image for image in truth.dataset["images"] if detector in image["scored_by"]]
    if row is not None:
        images = [image for image in images if image["condition"].items() <= row.items()]
    boxes = json.loads(Path(info["detectors"][detector]["results"]).read_text())
    boxes = [box for box in boxes if box["score"] >= info["threshold"]]
    evaluation = COCOeval(truth, truth.loadRes(boxes) if boxes else COCO(), "bbox")  # loadRes fails on []
    evaluation.params.imgIds = [image["id"] for image in images]
    evaluation.params.catIds = info["detectors"][detector]["category_ids"]
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return {"map50": evaluation.stats[1], "map": evaluation.stats[0]}


for detector in info["detectors"]:
    print(detector, evaluate(detector))
"""

BATCH_SIZE = 50_000
_MAX_STEM_LENGTH = 50
_UNUSED_COCO_IDS = {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}
_COCO_CATEGORY_IDS = dict(
    zip(map(str.strip, COCO_CLASS_NAMES.split(",")), sorted(set(range(1, 91)) - _UNUSED_COCO_IDS), strict=True)
)
_FIRST_CUSTOM_CATEGORY_ID = 1000


def get_category_id(label: str) -> int:
    """Return COCO's own id for one of its 80 classes, and for any other an id that depends only on `label`."""
    if label in _COCO_CATEGORY_IDS:
        return _COCO_CATEGORY_IDS[label]
    # 48 bits make a collision improbable, and are exact in every JSON parser.
    return _FIRST_CUSTOM_CATEGORY_ID + int.from_bytes(hashlib.sha256(label.encode()).digest()[:6])


def assign_file_stems(names: Iterable[str]) -> dict[str, str]:
    """Return a stem for each name. The stems differ, also on a file system that ignores case."""
    stems: dict[str, str] = {}
    used_stems: set[str] = set()
    for name in names:
        base = slug(name)[:_MAX_STEM_LENGTH]
        stem = base
        copy_number = 1
        while stem.casefold() in used_stems:
            copy_number += 1
            stem = f"{base}-{copy_number}"
        used_stems.add(stem.casefold())
        stems[name] = stem
    return stems


def write_coco(
    export_directory: Path, truth: pd.DataFrame, file_names: Mapping[int, str], info: dict[str, Any]
) -> None:
    """Write `coco/` from the Parquet files in `tables/`.

    `truth` has the rows of `GET /v1/runs/ID/truth`, and `file_names` has each frame's path in the export.
    """
    tables_directory = export_directory / "tables"
    scorings = pd.read_parquet(tables_directory / "frame_metrics.parquet", columns=["frame", "detector", "labelled"])
    detectors = list(scorings.detector.unique())
    frames = pd.read_parquet(tables_directory / "frames.parquet")
    if scorings.labelled.any():
        # pycocotools would take an unlabelled image for one with no objects, and its boxes for false positives.
        frames = frames[frames.frame.isin(scorings.frame[scorings.labelled])]
    scorings = scorings[scorings.frame.isin(frames.frame)]
    truth = truth.merge(scorings, on=["frame", "detector"])

    labels = {*_COCO_CATEGORY_IDS, *truth.label.unique()}
    detector_info = {}
    for detector, stem in assign_file_stems(detectors).items():
        results_path = f"coco/detections-{stem}.json"
        frame_ids = scorings.frame[scorings.detector == detector]
        with (export_directory / results_path).open("wb") as file:
            file.writelines(_encode_array(_iter_results(tables_directory, detector, frame_ids, labels)))
        category_ids = sorted(map(get_category_id, truth.label[truth.detector == detector].unique()))
        detector_info[detector] = {"results": results_path, "category_ids": category_ids}

    summaries = pd.read_parquet(tables_directory / "summaries.parquet")
    threshold = float(summaries.threshold.iloc[0]) if len(summaries) else THRESHOLD
    categories = [{"id": get_category_id(label), "name": label} for label in sorted(labels, key=get_category_id)]
    header = {"info": info | {"threshold": threshold, "detectors": detector_info}, "categories": categories}
    with (export_directory / "coco/annotations.json").open("wb") as file:
        file.write(_encode_json(header).removesuffix(b"}") + b',"images":')
        file.writelines(_encode_array(_iter_images(frames, scorings, summaries, file_names)))
        file.write(b',"annotations":')
        file.writelines(_encode_array(_iter_annotations(truth)))
        file.write(b"}")


def _iter_results(
    tables_directory: Path, detector: str, frame_ids: pd.Series[int], labels: set[str]
) -> Iterator[list[Any]]:
    """Yield a detector's boxes in their stored order, which breaks ties, and add their classes to `labels`."""
    columns = ["frame", "detector", "label", "confidence", "x1", "y1", "x2", "y2"]
    with pq.ParquetFile(tables_directory / "detections.parquet") as file:
        for batch in file.iter_batches(BATCH_SIZE, columns=columns):
            rows = batch.to_pandas()
            # As its shortest decimal, a float32 confidence of 0.7 is not under a threshold of 0.7.
            rows["score"] = batch["confidence"].cast(pa.string()).cast(pa.float64()).to_numpy()
            rows = rows[(rows.detector == detector) & rows.frame.isin(frame_ids)]
            labels.update(rows.label.unique())
            yield _convert_boxes(rows).assign(score=rows.score).to_dict("records")


def _iter_annotations(truth: pd.DataFrame) -> Iterator[list[Any]]:
    # Every detector that reports a class has the same boxes of it in a frame, so the first one's are written.
    truth = truth[truth.detector == truth.groupby(["frame", "label"]).detector.transform("first")]
    for start in range(0, len(truth), BATCH_SIZE):
        rows = truth.iloc[start : start + BATCH_SIZE]
        annotations = _convert_boxes(rows).assign(
            id=range(start + 1, start + len(rows) + 1),
            area=(rows.x2 - rows.x1) * (rows.y2 - rows.y1),
            iscrowd=rows.crowd.astype(int),
            name=rows["object"],
        )
        yield annotations.to_dict("records")


def _iter_images(
    frames: pd.DataFrame, scorings: pd.DataFrame, summaries: pd.DataFrame, file_names: Mapping[int, str]
) -> Iterator[list[Any]]:
    scored_by = defaultdict(list)
    for frame_id, detector in zip(scorings.frame, scorings.detector, strict=True):
        scored_by[frame_id].append(detector)
    for start in range(0, len(frames), BATCH_SIZE):
        rows = frames.iloc[start : start + BATCH_SIZE]
        images = pd.DataFrame(
            {
                "id": rows.frame,
                "file_name": [file_names[frame_id] for frame_id in rows.frame],
                "width": rows.frame_width,
                "height": rows.frame_height,
                "source_file": rows.get("file"),
                "condition": _get_conditions(rows, summaries).to_dict("records"),
                "scored_by": [scored_by[frame_id] for frame_id in rows.frame],
            }
        )
        yield images.to_dict("records")


def _get_conditions(frames: pd.DataFrame, summaries: pd.DataFrame) -> pd.DataFrame:
    """Return for each frame the segment, factors and camera of the rows of `summaries` that it counts in."""
    columns = list(frames.columns)
    factors = columns[columns.index("placement") + 1 : columns.index("lux_measured")]
    conditions = frames.filter(["segment", *factors, "camera"])
    if "file" in factors:  # A file that has no row of its own is pooled with others.
        conditions["file"] = frames.file.where(frames.file.isin(summaries.file))
    if "imitates_run" in factors:
        for name in PER_TRIAL.intersection(factors):
            conditions[name] = frames[name].mask(frames.imitates_run.notna())
    return conditions


def _convert_boxes(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the boxes in COCO's fields. They are not rounded, which could move an IoU across a threshold."""
    boxes = rows[["x1", "y1", "x2", "y2"]].to_numpy(float, copy=True)
    boxes[:, 2:] -= boxes[:, :2]
    category_ids = {label: get_category_id(label) for label in rows.label.unique()}
    return pd.DataFrame({"image_id": rows.frame, "category_id": rows.label.map(category_ids), "bbox": boxes.tolist()})


def _encode_json(value: Any) -> bytes:
    """Return ASCII, since pycocotools opens a file in the locale's encoding."""
    return to_json(value, ensure_ascii=True, inf_nan_mode="null")


def _encode_array(batches: Iterable[list[Any]]) -> Iterator[bytes]:
    yield b"["
    for index, batch in enumerate(filter(None, batches)):
        yield (b"," if index else b"") + _encode_json(batch)[1:-1]
    yield b"]"
