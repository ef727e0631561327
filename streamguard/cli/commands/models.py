"""`streamguard models`."""


def models() -> None:
    """List the shipped models."""
    from streamguard.models.cost import multiply_adds
    from streamguard.models.store import DEFAULT, read_model, shipped_models

    for name in shipped_models():
        model = read_model(name)
        parameters = sum(weight.numel() for weight in model.network.parameters())
        print(
            f"{name:11} {parameters:10,} parameters {multiply_adds(model.network) / 1e6:6,.0f} M "
            f"multiply-adds/s  {model.header.calibration.thresholds()}"
            f"{'  (default)' if name == DEFAULT else ''}"
        )
