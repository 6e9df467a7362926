# One twin for each camera and set-up of a physical run. Put the number of the capture's run here.
kind: twin
run: 1
