# The second stage of tfparn, which adds the phase adapter and a teacher. Give the first with --from.
extends: parts/corpus.yaml
network:
  architecture: tfparn
  phase: {}
  dropout: 0
  training_frames: 48
start_from: tfparn
teacher: coherence
seed: 1
steps: 1400
precision: bf16
optimiser:
  learning_rate: 2.0e-4
  muon_rate: 5.0e-4
  head_rate: 1.0e-3
validate_every: 700
validation_batches: 4
calibration_batches: 12
loss:
  teacher_weight: 2
augmentation:
  room: 0.2
  telephone: 0.25
