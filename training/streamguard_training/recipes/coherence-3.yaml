# A narrower third stage of the phase network, on frames of three lengths.
extends: parts/varied-calls.yaml
network:
  architecture: coherence
  features: {averaged: true}
  more_phases:
    - {averaged: true, length: 1024, edges_hz: [62, 312, 562, 875, 1250, 1750, 2400, 3400]}
    - {averaged: true, length: 256, edges_hz: [62, 437, 875, 1375, 2000, 2750, 3500, 5000, 6625]}
  spectrum: {averaged: true, n_fft: 512, length: 400, window: hann, bands: 80}
  width: 256
  layers: 4
  dilation: 2
  replay: true
  lines: {}
start_from: coherence
seed: 31
steps: 4300
average_with: [1300]
batch: 64
reuse: 1
optimiser:
  learning_rate: 8.0e-4
  muon_rate: 8.0e-4
  head_rate: 6.0e-4
  warmup_share: 0.02
  fall_steps: 3000
  weight_decay: 0.1
imitations: 0.08
validate_every: 500
validation_batches: 10
calibration_batches: 24
