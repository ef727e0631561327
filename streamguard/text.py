"""Values as people read them."""


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that a name cannot drive a terminal or log."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{f'{hours}:{minutes:02}' if hours else minutes}:{tenths / 10:04.1f}"


def percent(probability: float | None) -> str:
    """Never 0 or 100: the detector is not that sure."""
    if probability is None:
        return "-"
    return (
        "<1 %"
        if probability < 0.01
        else ">99 %"
        if probability > 0.99
        else f"{100 * probability:.0f} %"
    )
