# SpAArSIST's second stage, in which the Transformer learns too. Give the first with --from.
network:
  architecture: spaarsist
  training_ratio: 0.3
  inference_ratio: 0.1
  scoring: magnitude
  encoder:
    source: hub
    name: facebook/wav2vec2-xls-r-300m
    layers: [24, 24]
    context: window
    tuned_layers: 24
batch: 32
steps: 28500 # five epochs
precision: bf16
optimiser:
  learning_rate: 1.0e-4
  weight_decay: 0
loss:
  focal_gamma: 0
  pairwise_weight: 0
augmentation:
  rawboost: 0.5
validate_every: 5700
