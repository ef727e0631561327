# MOSAIC's first stage on the default model's two encoders: a quarter of an hour on one core.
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
crop_s: 1.5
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
augmentation:
  speed: 0.15
  room: 0.15
  noise: 0.3
  microphone: 0.4
  rawboost: 0.1
  suppression: 0.08
  clipping: 0.05
  low_pass: 0.06
  compression: 0.2
  telephone: 0.33
  packet_loss: 0.03
  quantisation: 0.1
held_out:
  speaker_share: 0.08
  repos:
    # Fakes beside their own ground truth
    - OlaWod/FreeVC-demo
    - ditto-tts/ditto-tts.github.io
    - flashspeech/flashspeech.github.io
    - funcodec/funcodec.github.io
    - kkksuper/Single-Codec
    - styletts2/styletts2.github.io
    - unitspeech/unitspeech.github.io
    # Commercial voices
    - MiniMax-AI/MiniMax-AI.github.io
    - ryangermick/ring-ring
    # Video sound, acted emotion and telephone prompts
    - jim-schwoebel/sample_voice_data
    - sylaschacko/voice-emotion-analysis
    - pbxware/asterisk-sounds
