# SpAArSIST's top-ranked setting on the encoder of `coherence-4`.
extends: parts/back-end.yaml
network:
  architecture: spaarsist
  encoder: {source: own}
seed: 3
steps: 700
batch: 32
crop_s: 2
optimiser:
  learning_rate: 1.0e-3
  weight_decay: 0.01
validate_every: 700
validation_batches: 20
calibration_batches: 32
