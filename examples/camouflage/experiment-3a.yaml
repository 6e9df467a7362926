# The camouflage paper's figure 8: the confidence for a person in each frame of a video.
# The file is from the test data (docs/development.md), and nobody in it wears camouflage.
kind: media
name: experiment 3a
tags: [camouflage-paper]
files: ../../../shared/data/camouflage/one-by-one-person-detection.mp4
resize: 1000
detectors: [yolov4-tiny]
classes: [person]
min_confidence: 0.0001
nms_iou: 0.03
