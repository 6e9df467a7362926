# The camouflage paper's figure 1: a person in a grey suit, across a wood and a street, at the paper's heights.
# The files are the test data (docs/development.md). With photos of your own, change the rows and regions too.
kind: photosim
name: experiment 1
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
patterns: [original, {name: grey suit, color: [128, 128, 128]}]
shading: yes
