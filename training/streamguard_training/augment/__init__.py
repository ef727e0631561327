"""What happens to a voice on its way to the detector, simulated."""
