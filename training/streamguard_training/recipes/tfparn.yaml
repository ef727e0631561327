# TFPARN's network, loss and augmentation, on a schedule of under an hour on one core.
extends: parts/corpus.yaml
network:
  architecture: tfparn
  dropout: 0
  training_frames: 32
steps: 1500
optimiser:
  learning_rate: 2.0e-4
  muon_rate: 5.0e-4
  head_rate: 5.0e-4
validate_every: 750
validation_batches: 8
calibration_batches: 12
augmentation:
  room: 0.2
  rawboost: 0.5
  telephone: 0.25
