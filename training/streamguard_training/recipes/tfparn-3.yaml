# The third stage of tfparn: on real lines, with half as many frames and the default's encoder.
# Give the second and the default with --from, joined by +.
extends: parts/varied-calls.yaml
network:
  architecture: tfparn
  features: {averaged: true, n_fft: 1024, length: 1024, window: hamming, bands: 160}
  encoder:
    members:
      - architecture: coherence
        spectrum: {n_fft: 512, length: 400, window: hann, bands: 80}
        width: 320
        layers: 4
        dilation: 2
        replay: true
        lines: {}
  dropout: 0
  training_frames: 32
start_from: tfparn+coherence
teacher: coherence
seed: 41
steps: 1500
reuse: 2
optimiser:
  learning_rate: 1.0e-4
  muon_rate: 1.5e-4
  head_rate: 6.0e-4
  warmup_share: 0.03
loss:
  teacher_weight: 2
validate_every: 500
validation_batches: 8
calibration_batches: 20
