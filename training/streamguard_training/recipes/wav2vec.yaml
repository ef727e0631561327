# Adapters on wav2vec2's lowest layers. Its convolutions run once for each cached batch.
extends: parts/varied-calls.yaml
network:
  architecture: wav2vec
  replay: true
  lines: {}
seed: 21
steps: 9000
batch: 32
crop_s: 1
reuse: 1
cached_batches: 4000
optimiser:
  learning_rate: 1.0e-4
  muon_rate: 4.0e-4
  head_rate: 7.0e-4
  warmup_share: 0.03
  fall_steps: 1000
checkpoint_every: 50
validate_every: 250
validation_batches: 24
calibration_batches: 16
