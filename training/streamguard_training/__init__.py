"""Everything that makes weights: corpora, augmentation, losses, the trainer, calibration."""
