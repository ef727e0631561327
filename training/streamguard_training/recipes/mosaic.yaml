# MOSAIC's first stage on the encoder of `coherence-4`.
extends: parts/back-end.yaml
network:
  architecture: mosaic
  replay: true
  encoder: {source: own, layers: 5}
seed: 42
steps: 1500
cached_batches: 500
optimiser:
  learning_rate: 3.0e-4
  weight_decay: 1.0e-4
loss:
  focal_gamma: 2
validate_every: 500
calibration_batches: 16
