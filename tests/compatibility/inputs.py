"""Generate the images, labels, video and detectors from which the format 1 store is built."""

import json
import struct

import numpy as np
from PIL import Image

from tests.imaging import clips

CLASS_COLORS = {"person": (20, 215, 20), "cup": (215, 20, 215)}
"""Green and magenta, whose contrast survives a warm or a cold lamp."""
OBJECT_SIDE = 0.25
"""The side of every object and of every detection, as a fraction of the image's width and height."""
SCENE_CENTERS = {"person": (0.27, 0.45), "cup": (0.7, 0.55)}
PHOTO_SIZE = (64, 48)
VIDEO_FRAME_COUNT = 24
KERNEL_SIZE = 17
DARKNET_CONFIG = f"""[net] width=64 height=64 channels=3
[convolutional] filters=7 size={KERNEL_SIZE} stride=4 pad=1 activation=linear
[yolo] mask=0 anchors=16,16 classes=2 num=1
""".replace(" ", "\n")


def write_detector(directory, name, gain):
    """Write a one-layer Darknet model whose class logits are `gain` times a window's mean greenness or its negative."""
    greenness = np.array([-0.5, 1, -0.5])[:, None, None] / KERNEL_SIZE**2
    kernel = np.zeros((7, 3, KERNEL_SIZE, KERNEL_SIZE))
    kernel[5] = gain * greenness
    kernel[6] = -gain * greenness
    bias = np.array([-2, -2, 0, 0, 4, -6, -6])  # x, y, width, height, objectness, person, cup.
    parameters = np.concatenate([bias, kernel.ravel()]).astype("<f4")
    (directory / f"{name}.weights").write_bytes(struct.pack("<3iq", 0, 2, 0, 0) + parameters.tobytes())
    (directory / f"{name}.cfg").write_text(DARKNET_CONFIG)
    (directory / f"{name}.names").write_text("\n".join(CLASS_COLORS))


def compute_box(center, size):
    corners = np.array([np.subtract(center, OBJECT_SIDE / 2), np.add(center, OBJECT_SIDE / 2)]) * size
    return corners.round().astype(int).ravel().tolist()


def draw_image(size, centers, seed, tile_count=8):
    """Return random grey tiles, `tile_count` to a row, under a rectangle for each class in `centers`."""
    tiles = np.random.default_rng(seed).integers(60, 200, (tile_count * size[1] // size[0], tile_count), np.uint8)
    image = Image.fromarray(tiles).resize(size, Image.Resampling.NEAREST).convert("RGB")
    for label, center in centers.items():
        image.paste(CLASS_COLORS[label], compute_box(center, size))
    return image


def write_photos(directory):
    """Write five photos, their COCO labels and a CSV of factors, one of which format 2 reserves as a column."""
    (directory / "photos").mkdir()
    images = []
    annotations = []
    factor_rows = ["file,distance_cm,segment"]
    for index in range(5):
        name = f"photo-{index}.{'png' if index % 2 else 'jpg'}"
        centers = {"person": (0.25, 0.25 + index / 8), "cup": (0.75, 0.75 - index / 8)}
        draw_image(PHOTO_SIZE, centers, index).save(directory / "photos" / name)
        images.append({"id": index, "file_name": name, "width": PHOTO_SIZE[0], "height": PHOTO_SIZE[1]})
        for category_id, center in enumerate(centers.values(), 1):
            x1, y1, x2, y2 = compute_box(center, PHOTO_SIZE)
            box = [x1, y1, x2 - x1, y2 - y1]
            annotations.append({"id": len(annotations), "image_id": index, "category_id": category_id, "bbox": box})
        factor_rows.append(f"{name},{100 + 50 * (index % 2)},{'ab'[index % 2]}")
    categories = [{"id": category_id, "name": name} for category_id, name in enumerate(CLASS_COLORS, 1)]
    labels = {"images": images, "annotations": annotations, "categories": categories}
    (directory / "labels.json").write_text(json.dumps(labels))
    (directory / "factors.csv").write_text("\n".join(factor_rows))


def write_inputs(directory):
    (directory / "models").mkdir(parents=True)
    write_detector(directory / "models", "strong", gain=18)
    write_detector(directory / "models", "weak", gain=14)
    write_photos(directory)
    draw_image((640, 360), SCENE_CENTERS, seed=10, tile_count=32).save(directory / "scene.png")
    draw_image(PHOTO_SIZE, {}, seed=11).save(directory / "background.png")
    Image.new("RGBA", (16, 16), (*CLASS_COLORS["person"], 255)).crop((-2, -2, 18, 18)).save(directory / "figure.png")
    Image.fromarray(np.random.default_rng(12).integers(0, 256, (8, 8, 3), np.uint8)).save(directory / "sticker.png")
    video_centers = [{"person": (0.25 + index / 48, 0.5)} for index in range(VIDEO_FRAME_COUNT)]
    clips.write(directory / "clip.mp4", [np.asarray(draw_image(PHOTO_SIZE, each, seed=13)) for each in video_centers])
