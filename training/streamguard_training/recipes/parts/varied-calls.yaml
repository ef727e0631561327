# Real lines again, with fewer voices to learn by heart and more of what neural suppressors do.
extends: calls.yaml
playback: 0.06
emphasis: {ElevenLabs: 1.5, Gemini-TTS: 1, OpenAI-TTS: 1.5, Azure-TTS: 1, Google-Cloud: 1, Kokoro: 1}
augmentation:
  speed: 0.5
  suppression: 0.24
  suppressors: [subtraction, afftdn, speex, webrtc, webrtc, rnnoise, rnnoise, gtcrn, mask, mask, mask, mask, mask]
loss:
  focal_gamma: 0
  pairwise_weight: 0
