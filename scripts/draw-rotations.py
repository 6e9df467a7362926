"""Draws docs/rotations.png with labd's own compositor."""

from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure

from labd.core.placing import Placement
from labd.imaging.pasting import pasted
from labd.imaging.tensors import to_tensor

patch = np.full((400, 400, 3), (42, 111, 187), np.uint8)
patch[:70], patch[:, -70:] = (209, 73, 46), (240, 200, 60)
cv2.putText(patch, "F", (85, 335), cv2.FONT_HERSHEY_SIMPLEX, 9, (255, 255, 255), 26, cv2.LINE_AA)
turns = {
    "facing the camera": {},
    "rotation_x = +50\nthe top comes nearer": {"rotation_x": 50},
    "rotation_y = +50\nthe right comes nearer": {"rotation_y": 50},
    "rotation_z = +30\nclockwise": {"rotation_z": 30},
}
figure = Figure((8, 2.6), layout="constrained")
for panel, (title, turn) in zip(figure.subplots(1, 4), turns.items(), strict=True):
    corners = Placement(250, 250, 280, 280, **turn).corners((500, 500))
    panel.imshow(pasted(np.full((500, 500, 3), 240, np.uint8), to_tensor(patch), corners))
    panel.set_title(title, fontsize=10)
    panel.axis("off")
figure.savefig(Path(__file__).parent.parent / "docs/rotations.png", dpi=100)
