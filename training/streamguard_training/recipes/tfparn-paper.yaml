# TFPARN as published, for ASVspoof 5. The defaults are that paper's; the steps are our choice.
network:
  architecture: tfparn
batch: 64
steps: 142500
precision: bf16
optimiser:
  warmup_share: 0.1 # five epochs
augmentation:
  rawboost: 0.5
validate_every: 2850
