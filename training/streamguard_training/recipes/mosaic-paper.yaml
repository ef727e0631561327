# MOSAIC's first stage as published, for the training parts of ASVspoof 2019 LA and PA together.
# The number of steps is our choice.
network:
  architecture: mosaic
  encoder: {source: hub, name: microsoft/wavlm-large, layers: [6, 18], context: window}
seed: 42
batch: 64
cached_batches: 1240 # an epoch
steps: 62000
optimiser:
  learning_rate: 3.0e-4
  weight_decay: 1.0e-4
  warmup_share: 0.06 # three epochs
loss:
  pairwise_weight: 0
augmentation:
  compression: 0.5
validate_every: 1240
