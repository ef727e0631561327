# The phase network, from scratch: an hour on two cores with bf16.
extends: parts/corpus.yaml
network:
  architecture: coherence
  spectrum: {n_fft: 512, length: 400, window: hann, bands: 80}
  width: 320
  layers: 4
  dilation: 2
  replay: true
seed: 4
steps: 11000
batch: 64
precision: bf16
optimiser:
  learning_rate: 2.0e-3
  muon_rate: 2.0e-3
  head_rate: 1.0e-3
  warmup_share: 0.01
  weight_decay: 0.15
validate_every: 1000
calibration_batches: 32
loss:
  focal_gamma: 0
  pairwise_weight: 0
playback: 0.08
imitations: 0.1
