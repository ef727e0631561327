# The default model: nothing is trained, and the members' weights and the thresholds are fitted.
# Give the members with --from, as blockwise-3/model.safetensors+coherence/model.safetensors.
start_from: fused
steps: 0
batch: 48
calibration_batches: 60
playback: 0.08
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
