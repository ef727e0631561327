# The third stage of the phase network, on frames of three lengths.
extends: parts/varied-calls.yaml
network:
  architecture: coherence
  features: {averaged: true}
  more_phases:
    - {averaged: true, length: 1024, edges_hz: [62, 312, 562, 875, 1250, 1750, 2400, 3400]}
    - {averaged: true, length: 256, edges_hz: [62, 437, 875, 1375, 2000, 2750, 3500, 5000, 6625]}
  spectrum: {averaged: true, n_fft: 512, length: 400, window: hann, bands: 80}
  width: 320
  layers: 4
  dilation: 2
  replay: true
  lines: {}
start_from: coherence
seed: 31
steps: 3600
average_with: [2400, 3000]
keep_start: 0.25
batch: 64
reuse: 2
optimiser:
  learning_rate: 8.0e-4
  muon_rate: 8.0e-4
  head_rate: 6.0e-4
  warmup_share: 0.02
  fall_steps: 1200
  weight_decay: 0.1
playback: 0.08
imitations: 0.08
augmentation:
  # GTCRN and DTLN stay out, to show whether `mask` stands for them.
  suppressors: [subtraction, afftdn, speex, webrtc, webrtc, rnnoise, rnnoise, mask, mask, mask, mask, mask, mask]
validate_every: 1200
validation_batches: 10
calibration_batches: 24
