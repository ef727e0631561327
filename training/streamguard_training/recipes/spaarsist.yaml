# SpAArSIST's top-ranked setting on the encoder of `coherence-4`.
extends: parts/back-end.yaml
network:
  architecture: spaarsist
  encoder:
    source: own
    members:
      - architecture: coherence
        features: {averaged: true}
        more_phases:
          - {averaged: true, length: 1024, edges_hz: [62, 312, 562, 875, 1250, 1750, 2400, 3400]}
          - {averaged: true, length: 256, edges_hz: [62, 437, 875, 1375, 2000, 2750, 3500, 5000, 6625]}
        spectrum: {averaged: true, n_fft: 512, length: 400, window: hann, bands: 80}
        width: 320
        layers: 4
        dilation: 2
        replay: true
        lines: {}
seed: 3
steps: 700
batch: 32
crop_s: 2
optimiser:
  learning_rate: 1.0e-3
  weight_decay: 0.01
validate_every: 700
validation_batches: 20
calibration_batches: 32
