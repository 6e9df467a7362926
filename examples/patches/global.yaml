# `run` is a physical run of the bare scene under several lights, such as ../printing/bare.yaml.
kind: patch
method: global
detector: yolo11n
run: 1
camera: lifecam
minutes: 3
