# Twelve setpoints for a twin: the room alone, a white from dim to bright, and the corners and middle of the colours.
# Then fit it with fit.yaml.
name: capture for a twin
conditions:
  - {color: warm-white, level: [0, 25, 70, 100]}
  - {color: [saturated-red, candlelight, lime, cold-sky, blue, saturated-purple, light-purple, pink], level: 70}
frames: 4
repeats: 3
