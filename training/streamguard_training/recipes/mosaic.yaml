# MOSAIC's first stage on the two encoders of `fused`: a quarter of an hour on one core.
extends: parts/corpus.yaml
network:
  architecture: mosaic
  replay: true
  encoder:
    source: own
    members:
      - {architecture: blockwise, replay: true}
      - architecture: coherence
        spectrum: {n_fft: 512, length: 400, window: hann, bands: 80}
        width: 320
        layers: 4
        dilation: 2
        replay: true
    layers: 5
start_from: fused
seed: 42
steps: 600
batch: 64
cached_batches: 150
optimiser:
  learning_rate: 3.0e-4
  weight_decay: 1.0e-4
loss:
  pairwise_weight: 0
validate_every: 600
validation_batches: 2
calibration_batches: 12
playback: 0.08
imitations: 0.1
