# The same corpus through real lines, which need the libraries that docs/training.md lists.
extends: corpus.yaml
reuse: 4
playback: 0.08
imitations: 0.06
# The voices that agents on the telephone really have.
emphasis: {ElevenLabs: 2.5, Gemini-TTS: 2, OpenAI-TTS: 3, Azure-TTS: 1.5, Google-Cloud: 1.5, Kokoro: 2}
augmentation:
  room: 0.12
  speakerphone: 0.06
  noise: 0.27
  rawboost: 0.06
  suppression: 0.2
  gain_control: 0.1
  low_pass: 0.04
  compression: 0.22
  telephone: 0.45
  packet_loss: 0.06
  recorder: 0.3
  quantisation: 0.06
  # DTLN stays out, to show whether the others generalise.
  suppressors: [subtraction, afftdn, afftdn, speex, webrtc, webrtc, rnnoise, rnnoise, gtcrn, gtcrn]
  wide_codecs: [mp3, mp3, aac, g722, opus, opus, low-opus, low-opus, amr-wb]
  line_codecs: [ulaw, ulaw, ulaw, ulaw, alaw, g726, gsm, low-opus, opus, amr, amr, amr, amr, g729, g729]
