"""`streamguard models`."""


def models() -> None:
    """List the shipped models."""
    from streamguard.models.store import DEFAULT, read_model, shipped_models

    for name in shipped_models():
        model = read_model(name)
        parameters = sum(weight.numel() for weight in model.network.parameters())
        calibration = model.header.calibration
        print(
            f"{name:10} {parameters:10,} parameters  genuine up to {calibration.genuine_at:+.2f}, "
            f"spoof from {calibration.spoof_at:+.2f}{'  (default)' if name == DEFAULT else ''}"
        )
