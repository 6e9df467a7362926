# The patch paper's figure 5: each axis in turn.
# Copy this beside your own photo and patch. `image` can also be a stored frame, as frame:ID.
kind: digital
image: photo.jpg
patches: patch.png
name: rotation
conditions:
  - rotation_x: {from: -90, to: 90, count: 19}
  - rotation_y: {from: -90, to: 90, count: 19}
  - rotation_z: {from: -90, to: 90, count: 19}
detectors: [yolo11n]
