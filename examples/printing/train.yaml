# `run` is the number that bare.yaml was given.
kind: patch
method: local
detector: yolo11n
target: cup
run: 1
minutes: 10
