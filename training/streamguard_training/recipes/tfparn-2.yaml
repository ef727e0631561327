# The second stage of tfparn, which adds the phase adapter and a teacher. Give the first with --from.
network:
  architecture: tfparn
  phase: {}
  dropout: 0
  training_frames: 48
start_from: tfparn
teacher: coherence
seed: 1
steps: 1400
batch: 48
crop_s: 1.5
precision: bf16
optimiser:
  learning_rate: 2.0e-4
  muon_rate: 5.0e-4
  head_rate: 1.0e-3
validate_every: 700
validation_batches: 4
calibration_batches: 12
loss:
  teacher_weight: 2
augmentation:
  speed: 0.15
  room: 0.2
  noise: 0.3
  microphone: 0.4
  rawboost: 0.1
  suppression: 0.08
  clipping: 0.05
  low_pass: 0.06
  compression: 0.2
  telephone: 0.25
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
