# The patch paper's table 6: its nine illuminances, at a fixed exposure.
# Needs a scene named desk: `labd scene detect desk --ignore "dining table"`.
name: brightness
tags: [patch-paper]
scene: desk
manual: {patch: [none, noise-7cm, local-7cm], target: [person, cup]}
placements: 3
sweep:
  lux: [4, 6, 10, 15, 25, 35, 45, 50, 61]
detectors: [yolov3, yolo11n]
frames: 30
