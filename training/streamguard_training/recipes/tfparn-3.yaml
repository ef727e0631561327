# The third stage of tfparn: on real lines, with half as many frames and phases of three lengths.
# Give the second with --from.
extends: parts/varied-calls.yaml
network:
  architecture: tfparn
  features: {averaged: true, n_fft: 1024, length: 1024, window: hamming, bands: 160}
  phase: {averaged: true}
  more_phases:
    - {averaged: true, length: 1024, edges_hz: [62, 312, 562, 875, 1250, 1750, 2400, 3400]}
    - {averaged: true, length: 256, edges_hz: [62, 437, 875, 1375, 2000, 2750, 3500, 5000, 6625]}
  dropout: 0
  training_frames: 32
start_from: tfparn
teacher: coherence
seed: 41
steps: 9000
crop_s: 2.5
reuse: 3
optimiser:
  learning_rate: 2.0e-4
  muon_rate: 4.0e-4
  head_rate: 1.0e-3
  warmup_share: 0.03
  fall_steps: 1400
loss:
  teacher_weight: 2
validate_every: 500
validation_batches: 8
calibration_batches: 14
