name: colour and brightness
sweep:
  color: [saturated-red, warm-white, blue]
  level: [25, 50, 100]
frames: 10
repeats: 2
detectors: [yolo11n]
