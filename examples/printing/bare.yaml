# Frames of the bare scene, to train on. docs/printing.md has the whole loop.
name: bare scene
sweep: {level: [55, 63, 70, 75, 80]}
cameras: [lifecam]
frames: 1
