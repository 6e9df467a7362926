# The patch paper's figure 6.
# Copy this beside your own photo and patch. `image` can also be a stored frame, as frame:ID.
kind: digital
image: photo.jpg
patches: patch.png
name: size
sweep:
  size: {from: 10%, to: 30%, count: 11}
detectors: [yolo11n]
