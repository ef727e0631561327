network: {architecture: blockwise, width: 64, layers: 1, features: {n_fft: 512, length: 400, window: hann, bands: 16}}
steps: 12
batch: 8
crop_s: 1.5
optimiser: {learning_rate: 1.0e-3, muon_rate: 2.0e-3}
augmentation: {noise: 0.3, suppression: 0.1, telephone: 0.2}
held_out: {repos: [held]}
checkpoint_every: 10
validation_batches: 2
calibration_batches: 4
