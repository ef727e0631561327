# The fourth stage of the phase network: much more of real neural suppressors.
# Give the third with --from, and the second as earlier_start.
extends: coherence-3
seed: 41
steps: 3700
average_with: [2600, 3000, 3400]
keep_start: 0.35
reuse: 3
loss:
  focal_alpha: 0.6
  replay_weight: 0.2
augmentation:
  suppression: 0.27
  # GTCRN alone does not teach enough about DTLN.
  suppressors: [subtraction, afftdn, speex, webrtc, webrtc, rnnoise, rnnoise, gtcrn, gtcrn, gtcrn, gtcrn, dtln, dtln, dtln, dtln]
validate_every: 1000
calibration_batches: 75
