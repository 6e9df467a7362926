# The patch paper's table 7. Its 20 hues are the app's presets; the column paper_hue has its numbers.
# Needs a scene named desk: `labd scene detect desk --ignore "dining table"`.
name: hue
tags: [patch-paper]
scene: desk
manual: {patch: [none, noise-7cm, local-7cm], target: [person, cup]}
placements: 3
sweep:
  color: presets
  level: 70
detectors: [yolov3, yolo11n]
frames: 30
