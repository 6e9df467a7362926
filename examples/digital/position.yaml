# The patch paper's figure 4: a map of confidence over the patch's position, and confidence against distance.
# Copy this beside your own photo and patch. `image` can also be a stored frame, as frame:ID.
kind: digital
image: photo.jpg
patches: patch.png
name: position
sweep: {position: grid, size: 25%}
detectors: [yolo11n]
