# The patch paper's figures 8 and 9, digital side. For the values that a physical run had, use `labd imitate`.
# Copy this beside your own photo and patch. `image` can also be a stored frame, as frame:ID.
kind: digital
image: photo.jpg
patches: patch.png
name: colour
conditions:
  - brightness_gain: {from: 0.25, to: 4, count: 13, scale: log}
  - hue_shift: {from: 0, to: 340, count: 18}
detectors: [yolo11n]
