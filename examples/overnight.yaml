# The patch paper's nine illuminances in three whites, between 22:00 and 06:00.
name: overnight lux sweep
sweep:
  lux: [4, 6, 10, 15, 25, 35, 45, 50, 61]
  color: [warm-glow, warm-white, cool-white]
frames: 100
keep_frames: 5
repeats: 20
detectors: [yolo11n]
start_at: 22:00
stop_by: 06:00
