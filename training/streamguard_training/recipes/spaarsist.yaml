# SpAArSIST's top-ranked setting on the two encoders of `fused`.
extends: parts/corpus.yaml
network:
  architecture: spaarsist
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
start_from: fused
seed: 3
steps: 450
batch: 32
crop_s: 2
precision: bf16
cached_batches: 451
optimiser:
  learning_rate: 1.0e-3
loss:
  focal_gamma: 0
  pairwise_weight: 0
validate_every: 450
validation_batches: 4
calibration_batches: 24
playback: 0.08
imitations: 0.1
