"""What the models' own libraries return, and what it means to agree with them."""

import cv2
import numpy as np
from PIL import Image

from labd.core.scoring import DetectorRequest, ScoreTask, Source
from labd.detectors import libraries
from labd.worker.scoring import describe, score

FLOOR = 0.01
DETR = "facebook/detr-resnet-50"


def task_for(identity, folders, files):
    return ScoreTask(identity, folders, list(map(Source, files)))


def identify(model, folders, floor=FLOOR, **options):
    return describe(DetectorRequest(model, floor, **options), folders)


def scorings_of(model, folders, files, floor=FLOOR, **options):
    return score(task_for(identify(model, folders, floor, **options), folders, files)).scorings


def unpack(scoring):
    assert scoring.error is None
    return np.frombuffer(scoring.boxes, "<f4").reshape(-1, 6)


def predict(weights, files, floor=FLOOR, device="cpu", **options):
    with libraries.building():
        from ultralytics import YOLO

        model = YOLO(weights)
        results = [model.predict(cv2.imread(file), conf=floor, device=device, **options)[0] for file in files]
    return [result.boxes.data.cpu().numpy() for result in results]


def transformers_boxes(folder, files, floor=FLOOR):
    with libraries.building():
        import torch
        from transformers import AutoImageProcessor, AutoModelForObjectDetection

        processor = AutoImageProcessor.from_pretrained(folder)
        model = AutoModelForObjectDetection.from_pretrained(folder)
        boxes = []
        for file in files:
            with Image.open(file) as image, torch.no_grad():
                outputs = model(**processor(images=image.convert("RGB"), return_tensors="pt"))
                (found,) = processor.post_process_object_detection(outputs, floor, [image.size[::-1]])
            boxes.append(np.column_stack([found["boxes"], found["scores"], found["labels"]]))
    return boxes


def assert_same_boxes(scorings, expected, floor=FLOOR):
    """Every box of each side has a twin on the other, within 1 px and 1e-3, unless it ties with a threshold."""
    assert sum(map(len, expected)) >= len(expected) > 0, "the reference found too little to compare"
    for scoring, theirs in zip(scorings, expected, strict=True):
        ours = unpack(scoring)
        assert (np.diff(ours[:, 4]) <= 0).all()
        cut = theirs[:, 4].min() if len(theirs) == 1000 else floor
        twins = (abs(ours[:, None] - theirs[None]) <= [1, 1, 1, 1, 1e-3, 0]).all(axis=2)
        alone = np.vstack([ours[~twins.any(axis=1)], theirs[~twins.any(axis=0)]])
        assert (abs(alone[:, 4] - cut) < 1e-5).all(), alone
        assert abs(len(ours) - len(theirs)) <= len(alone)
