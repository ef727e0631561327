# Adapters on wav2vec2's lowest layers. Its convolutions run once for each cached batch.
extends: parts/calls.yaml
network:
  architecture: wav2vec
  replay: true
  lines: {}
seed: 21
steps: 9000
batch: 32
crop_s: 1
reuse: 1
cached_batches: 4000
optimiser:
  learning_rate: 1.0e-4
  muon_rate: 4.0e-4
  head_rate: 7.0e-4
  warmup_share: 0.03
  fall_steps: 1000
loss:
  focal_gamma: 0
  pairwise_weight: 0
playback: 0.05
emphasis: {ElevenLabs: 1.5, Gemini-TTS: 1, OpenAI-TTS: 1.5, Azure-TTS: 1, Google-Cloud: 1, Kokoro: 1}
augmentation:
  speed: 0.5
checkpoint_every: 50
validate_every: 250
validation_batches: 24
calibration_batches: 16
