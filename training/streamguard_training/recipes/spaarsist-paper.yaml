# SpAArSIST as published, for ASVspoof 5: the stage with the encoder frozen.
# The batch, loss and augmentation are our choice.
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
batch: 32
steps: 57000 # ten epochs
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
