# What every recipe for the corpus of `streamguard data` shares.
batch: 48
crop_s: 1.5
augmentation:
  speed: 0.15
  room: 0.15
  noise: 0.3
  microphone: 0.4
  rawboost: 0.1
  clipping: 0.05
  suppression: 0.08
  low_pass: 0.06
  compression: 0.2
  telephone: 0.33
  packet_loss: 0.03
  quantisation: 0.1
held_out:
  speaker_share: 0.08
  only_new_systems: true
  systems: [Chatterbox, Dia, FishAudio, FreeVC, MiniMax, MoonCast, Resemble, Sarvam]
  repos:
    # Fakes beside their own ground truth
    - DiFlow-TTS/DiFlow-TTS.github.io
    - EZ-VC/EZ-VC-Demo
    - OlaWod/FreeVC-demo
    - ditto-tts/ditto-tts.github.io
    - flashspeech/flashspeech.github.io
    - funcodec/funcodec.github.io
    - kamperh/linearvc
    - kkksuper/Single-Codec
    - styletts2/styletts2.github.io
    - unitspeech/unitspeech.github.io
    # Commercial voices
    - MiniMax-AI/MiniMax-AI.github.io
    - ryangermick/ring-ring
    - stepaudiollm/stepaudiollm.github.io
    # Video sound, acted emotion, telephone prompts and a noise suppressor's outputs
    - jim-schwoebel/sample_voice_data
    - sylaschacko/voice-emotion-analysis
    - pbxware/asterisk-sounds
    - Le-Xiaohuai-speech/DPCRN_DNS3
