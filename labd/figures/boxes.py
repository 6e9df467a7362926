"""A frame with its boxes drawn on it."""

import io

import cv2
import filetype
import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFont, ImageOps
from PIL.AvifImagePlugin import AvifImageFile

FOUND, TRUE = "#ffd21f", "#35e0a1"


def picture(data: bytes) -> Image.Image:
    """As the detector saw it. Pillow would clip 16-bit grey to white, and turn a picture by its XMP."""
    if filetype.guess_extension(data) == "avif":  # OpenCV ignores its rotation.
        return ImageOps.exif_transpose(AvifImageFile(io.BytesIO(data))).convert("RGB")
    return Image.fromarray(np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)))


def with_boxes(image: Image.Image, detections: pd.DataFrame, objects: pd.DataFrame, note: str) -> Image.Image:
    """Detections are yellow, and true objects green."""
    pen, size = ImageDraw.Draw(image), max(11, image.width // 70)
    font, line = ImageFont.load_default(size), max(1, size // 7)

    def label(x: float, y: float, text: str, color: str, anchor: str) -> None:
        pen.rectangle(pen.textbbox((x, y), text, font, anchor, stroke_width=2), color)
        pen.text((x, y), text, "black", font, anchor)

    for box in objects.to_dict("records"):
        pen.rectangle((box["x1"], box["y1"], box["x2"], box["y2"]), outline=TRUE, width=line)
        label(box["x1"] + 2, box["y2"] - 2, box["object"], TRUE, "ld")
    for box in detections.sort_values("confidence").to_dict("records"):
        pen.rectangle((box["x1"], box["y1"], box["x2"], box["y2"]), outline=FOUND, width=line)
        label(box["x1"] + 2, box["y1"] + 2, f"{box['label']} {box['confidence']:.2f}", FOUND, "la")
    label(image.width - 4, image.height - 4, note, "white", "rd")
    return image
