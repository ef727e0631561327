"""How every kernel is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.int64]


def kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile on first use, cache on disk if possible, and release the GIL.

    There is no fastmath: reordered sums would make a frame depend on its place in a packet.
    """
    compiled = njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder can be written to, as in a hardened container
        compiled.enable_caching()
    return cast(Callable[P, R], compiled)


def helper[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """For what only kernels call, which compiles sooner without an entry for Python."""
    bare = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")
    return cast(Callable[P, R], bare(function))
