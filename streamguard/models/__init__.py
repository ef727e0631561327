"""What a model is: its network, its file, its calibration and its fast paths."""
