# The calls that `coherence-4` learnt from, for a back end on its frozen encoder.
extends: coherence-4
start_from: coherence-4
keep_start: 0
average_with: []
optimiser: {muon_rate: null, head_rate: null, fall_steps: null, warmup_share: 0.05}
