# The patch paper's table 5: four sizes, in centimetres, each with its control.
# Needs a scene named desk: `labd scene detect desk --ignore "dining table"`.
name: size
tags: [patch-paper]
scene: desk
manual: {patch: [none, noise, local], target: cup, size: [4, 7, 11, 16]}
sweep: {lux: 15}
repeats: 3
detectors: [yolov3, yolo11n]
frames: 30
