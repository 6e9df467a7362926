# The patch paper's figure 10.
# Copy this beside your own photo and patch. `image` can also be a stored frame, as frame:ID.
kind: digital
image: photo.jpg
patches: patch.png
name: information
conditions:
  - lowpass: [0, 3, 5, 10, 20, 50, 100, 200, 500]
  - colors: [2, 4, 8, 16, 32, 64, 128, 300, 600]
detectors: [yolo11n]
