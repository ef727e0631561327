# The third stage of blockwise, with imitated fakes. Give the second with --from.
extends: parts/corpus.yaml
network:
  architecture: blockwise
  replay: true
start_from: blockwise
seed: 5
steps: 2000
batch: 64
precision: bf16
optimiser:
  learning_rate: 5.0e-5
  muon_rate: 2.0e-4
  head_rate: 7.0e-4
  warmup_share: 0.02
validate_every: 2000
calibration_batches: 4 # the fused model is calibrated again
loss:
  focal_gamma: 0
  pairwise_weight: 0
playback: 0.08
imitations: 0.1
