# It asks for each set-up in turn. On the virtual bench, answer with `labd place` and `labd confirm`.
name: printed patch
manual: {patch: [none, noise-7cm, local-7cm]}
sweep: {level: [55, 70]}
cameras: [lifecam]
frames: 3
detectors: [yolo11n]
