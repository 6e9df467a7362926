# The patch paper's table 1: each object attacked in turn, with its control patch. Name your scene's objects.
# Needs a scene named desk: `labd scene detect desk --ignore "dining table"`.
name: objects
tags: [patch-paper]
scene: desk
manual: {patch: [none, noise-7cm, local-7cm], target: [person, cup, cat]}
placements: 3
sweep: {lux: 15}
detectors: [yolov3, yolo11n]
frames: 30
