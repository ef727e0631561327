"""The arithmetic that a network needs."""

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from streamguard.audio.timing import BLOCK_S, BLOCK_SAMPLES, WINDOW_BLOCKS
from streamguard.features.blocks import BlockCutter
from streamguard.models.inference import without_repeats
from streamguard.models.network import Inputs, Network, window_table


@torch.enable_grad()  # or torch takes fused paths that it cannot count
def multiply_adds(network: Network) -> int:
    """In matrix products and convolutions, for each second of continuous speech."""
    inputs = Inputs.of(BlockCutter(network.features).push(np.zeros(BLOCK_SAMPLES, np.float32)))
    for values in inputs.values():
        values.requires_grad_()
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        without_repeats(network)(inputs, window_table([[0] * WINDOW_BLOCKS]))
    return round(int(counter.get_total_flops()) / 2 / BLOCK_S)
