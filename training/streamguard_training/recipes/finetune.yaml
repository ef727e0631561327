# Adapt a model to your own audio. --from chooses the model.
start_from: default
steps: 300
crop_s: 2
optimiser:
  learning_rate: 2.0e-5
  head_rate: 2.0e-4
loss:
  focal_gamma: 0
  pairwise_weight: 0
playback: 0.08
augmentation:
  room: 0.15
  noise: 0.3
  microphone: 0.4
  compression: 0.2
  telephone: 0.25
held_out:
  speaker_share: 0.2
validate_every: 100
validation_batches: 8
calibration_batches: 16
