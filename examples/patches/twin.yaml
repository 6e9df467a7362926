# `twin` is the number that ../twin/fit.yaml was given.
kind: patch
method: local
detector: yolo11n
target: person
twin: 2
camera: lifecam
lights: {color: presets, level: {from: 30, to: 95, count: 9}}
minutes: 3
