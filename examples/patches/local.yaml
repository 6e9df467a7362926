# Put photos of people in photos/, beside this file. A fifth of them are kept back to test the patch.
kind: patch
method: local
detector: yolo11n.pt
target: person
images: photos/
minutes: 10
