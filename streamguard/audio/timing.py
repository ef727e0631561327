"""The engine's clock. Time is counted in samples at SAMPLE_RATE."""

SAMPLE_RATE = 16_000
BLOCK_SAMPLES = 8_000  # one verdict per block
BLOCK_S = BLOCK_SAMPLES / SAMPLE_RATE
WINDOW_BLOCKS = 8
WINDOW_S = WINDOW_BLOCKS * BLOCK_S


def clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{f'{hours}:{minutes:02}' if hours else minutes}:{tenths / 10:04.1f}"
