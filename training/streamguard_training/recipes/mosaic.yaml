# MOSAIC's first stage on the encoder of `coherence-4`.
extends: parts/back-end.yaml
network:
  architecture: mosaic
  replay: true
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
    layers: 5
seed: 42
steps: 1500
cached_batches: 500
optimiser:
  learning_rate: 3.0e-4
  weight_decay: 1.0e-4
loss:
  focal_gamma: 2
validate_every: 500
calibration_batches: 16
