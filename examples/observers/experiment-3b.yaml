# The camouflage paper's experiment 3b: 14 frames of a video, spread over the detector's confidence, shown four times.
# It draws from a finished run of ../camouflage/experiment-3a.yaml: labd study create experiment-3b.yaml --run ID
name: experiment 3b
screen: {width_cm: 140, height_cm: 80, distance_cm: 100}   # the paper's; measure your own
stimuli: 14
repeats: 4
blocks: 1
practice: 6
seed: 1
