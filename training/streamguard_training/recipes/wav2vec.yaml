# Adapters on wav2vec2's lowest layers. Its convolutions run once for each cached batch.
# Run it as two processes, with torchrun.
extends: parts/varied-calls.yaml
network:
  architecture: wav2vec
  lines: {}
seed: 21
steps: 1850
batch: 32
crop_s: 1
reuse: 1
cached_batches: 1800
optimiser:
  learning_rate: 1.0e-4
  muon_rate: 5.0e-4
  head_rate: 5.0e-4
  warmup_share: 0.05
  fall_steps: 800
augmentation:
  speed: 0.25
  suppressors: [subtraction, afftdn, speex, webrtc, webrtc, rnnoise, rnnoise, gtcrn, gtcrn, gtcrn, dtln, dtln, dtln]
checkpoint_every: 50
validate_every: 925
validation_batches: 30
calibration_batches: 16
