# MOSAIC's optional second stage, which made the paper's results worse. Give the first with --from.
network:
  architecture: mosaic
  encoder:
    {source: hub, name: microsoft/wavlm-large, layers: [6, 18], context: window, tuned_layers: 6}
seed: 42
batch: 64
steps: 12400
precision: bf16
optimiser:
  learning_rate: 1.0e-5
  head_rate: 3.0e-4
  weight_decay: 1.0e-4
  warmup_share: 0.2 # two epochs
loss:
  pairwise_weight: 0
augmentation:
  compression: 0.5
validate_every: 1240
