# The first stage of the Whisper half of `fused`: under two hours on one core.
extends: parts/corpus.yaml
network:
  architecture: blockwise
  width: 384
  layers: 2
pretrained:
  name: openai/whisper-tiny
  revision: 169d4a4341b33bc18d8881c4b69c2e104e1cc0af
steps: 3000
optimiser:
  # Five times these rates wipe out the pre-training.
  learning_rate: 5.0e-5
  muon_rate: 2.0e-4
  head_rate: 7.0e-4
  warmup_share: 0.02
validate_every: 500
calibration_batches: 60
loss:
  focal_gamma: 0
  pairwise_weight: 0
augmentation:
  room: 0.2
  telephone: 0.25
