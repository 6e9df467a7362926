# The camouflage paper's figures 2 to 5: two patterns, in each background's colours, with and without shading.
# The files are the test data (docs/development.md). With photos of your own, change the rows and regions too.
kind: photosim
name: experiment 2a
tags: [camouflage-paper]
figure:
  file: ../../../shared/data/camouflage/person.png
  mask: ../../../shared/data/camouflage/person_mask.png
backgrounds:
  - name: forest
    file: ../../../shared/data/camouflage/forest.png
    near: {y: 541, height: 201}
    far: {y: 312, height: 15}
    region: [66, 295, 900, 545]
  - name: street
    file: ../../../shared/data/camouflage/street.jpg
    near: {y: 636, height: 214}
    far: {y: 425, height: 24}
    region: [[470, 420], [525, 420], [600, 480], [640, 520], [850, 640], [90, 640], [350, 480]]
    color_region: [66, 400, 900, 640]
patterns: [mean, 1/f]
shading: [no, yes]
seed: 1
