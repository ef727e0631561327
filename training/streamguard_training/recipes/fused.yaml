# Nothing is trained, and the members' weights and the thresholds are fitted.
# Give the members with --from, as blockwise-3/model.safetensors+coherence/model.safetensors.
extends: parts/corpus.yaml
start_from: fused
steps: 0
calibration_batches: 60
playback: 0.08
