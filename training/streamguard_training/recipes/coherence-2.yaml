# The default model: the phase network's second stage, on real lines. Give the first with --from.
extends: parts/calls.yaml
network:
  architecture: coherence
  spectrum: {n_fft: 512, length: 400, window: hann, bands: 80}
  width: 320
  layers: 4
  dilation: 2
  replay: true
  lines: {}
start_from: coherence
keep_start: 0.5
seed: 12
steps: 4400
batch: 64
optimiser:
  learning_rate: 8.0e-4
  muon_rate: 8.0e-4
  head_rate: 6.0e-4
  warmup_share: 0.02
  fall_steps: 1500
  weight_decay: 0.1
loss:
  focal_gamma: 0
  pairwise_weight: 0
validate_every: 500
validation_batches: 10
calibration_batches: 24
