# The patch paper's tables 2 to 4: rotation in degrees about each axis (z is the line of sight).
# Needs a scene named desk: `labd scene detect desk --ignore "dining table"`.
name: rotation
tags: [patch-paper]
scene: desk
manual: {patch: [none, local-7cm], target: cup, axis: [x, y, z], rotation: [-60, -30, 0, 30, 60]}
sweep: {lux: 15}
repeats: 3
detectors: [yolov3, yolo11n]
frames: 30
