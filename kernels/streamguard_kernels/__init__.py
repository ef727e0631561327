"""Incremental audio features in NumPy and Numba. Packet size never changes a result."""

from streamguard_kernels.extractor import Extractor, Feature
from streamguard_kernels.features.coherence import Coherence
from streamguard_kernels.features.filterbank import LogFilterbank, log_mel, mel_filters, sub_bands
from streamguard_kernels.features.lfcc import Lfcc
from streamguard_kernels.features.phase import PhaseStatistics
from streamguard_kernels.features.rolling import RollingStatistics
from streamguard_kernels.ring import RingBuffer
from streamguard_kernels.spectrum import Framing

__all__ = [
    "Coherence",
    "Extractor",
    "Feature",
    "Framing",
    "Lfcc",
    "LogFilterbank",
    "PhaseStatistics",
    "RingBuffer",
    "RollingStatistics",
    "log_mel",
    "mel_filters",
    "sub_bands",
]
