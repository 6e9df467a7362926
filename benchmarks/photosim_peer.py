"""The loop that labd's photosimulation is held against: paste, then OpenCV 4 DNN. It shares no code with labd."""

import json
import sys
import time
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

FLOOR, NMS_IOU, ON_FIGURE_IOU, PERSON = 0.0001, 0.03, 0.3, 0


def cut_out(file, mask_file):
    """Blue, green and red, multiplied by the mask; and the mask."""
    mask = cv2.imread(mask_file, cv2.IMREAD_GRAYSCALE)
    left, top, width, height = cv2.boundingRect(mask)
    cover = mask[..., None] / 255
    return np.dstack([cv2.imread(file) * cover, cover])[top : top + height, left : left + width].astype(np.float32)


def scaled(figure, size):
    return np.dstack(
        [Image.fromarray(band).resize(size, Image.Resampling.BILINEAR) for band in figure.transpose(2, 0, 1)]
    )


def confidence(rows, frame, box):
    rows = rows[rows[:, 5 + PERSON] > FLOOR]
    rows = rows[rows[:, 5:].argmax(axis=1) == PERSON]
    low, high = ((rows[:, :2] + side * rows[:, 2:4] / 2).clip(0, 1) * frame for side in (-1, 1))
    shared = (np.minimum(high, box[2:]) - np.maximum(low, box[:2])).clip(0).prod(axis=1)
    whole = (high - low).prod(axis=1) + (box[2] - box[0]) * (box[3] - box[1]) - shared
    own = shared / whole >= ON_FIGURE_IOU
    scores = rows[own, 5 + PERSON]
    kept = cv2.dnn.NMSBoxes(np.hstack([low, high - low])[own], scores, FLOOR, NMS_IOU)
    return float(max((scores[index] for index in kept), default=0))


def main():
    """Reads a job as JSON, and prints the seconds that the loop took and each box's confidence."""
    assert cv2.__version__.startswith("4.")
    job = json.load(sys.stdin)
    cfg = Path(job["cfg"]).read_text().replace("[yolo]", "[yolo]\nthresh=0")
    network = cv2.dnn.readNetFromDarknet(np.frombuffer(cfg.encode(), np.uint8), np.fromfile(job["weights"], np.uint8))
    background = cv2.resize(cv2.imread(job["background"]), job["size"], interpolation=cv2.INTER_AREA)
    figure, sizes = cut_out(job["file"], job["mask"]), {}

    def place(left, top, right, bottom):
        if (size := (right - left, bottom - top)) not in sizes:
            sizes[size] = scaled(figure, size)
        picture, own = background.copy(), sizes[size]
        picture[top:bottom, left:right] = (own[..., :3] + picture[top:bottom, left:right] * (1 - own[..., 3:])).round()
        network.setInput(cv2.dnn.blobFromImage(picture, 1 / 255, (416, 416), swapRB=True))
        rows = np.vstack(network.forward(network.getUnconnectedOutLayersNames()))
        return confidence(rows, job["size"], (left, top, right, bottom))

    for box in job["boxes"][:2]:
        place(*box)
    began = time.perf_counter()
    found = [place(*box) for box in job["boxes"]]
    json.dump([time.perf_counter() - began, found], sys.stdout)


if __name__ == "__main__":
    main()
