network: {architecture: coherence, width: 40, layers: 1, replay: true}
steps: 12
batch: 8
crop_s: 1.5
optimiser: {learning_rate: 1.0e-3, muon_rate: 2.0e-3}
augmentation: {noise: 0.3, suppression: 0.1, telephone: 0.2}
playback: 0.2
held_out: {repos: [held]}
checkpoint_every: 10
validation_batches: 2
calibration_batches: 4
