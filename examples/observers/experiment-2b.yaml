# The camouflage paper's experiment 2b: eight places in each background, each with every shaded suit, shown four times.
# It draws from a finished run of ../camouflage/experiment-2a.yaml: labd study create experiment-2b.yaml --run ID
name: experiment 2b
screen: {width_cm: 140, height_cm: 80, distance_cm: 100}   # the paper's; measure your own
where: {height: 24..202}   # the heights that both backgrounds have
locations: 8
repeats: 4
blocks: 4
practice: 6
seed: 1
