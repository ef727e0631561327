"""Which threads may run a network."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch

from streamguard.errors import ModelError

THREAD_SAFE = {"cpu"}


def run_on[Result](device: torch.device, work: Callable[[], Result]) -> Result:
    """A GPU gets one thread for the whole process: torch does not survive several on MPS."""
    _prepare_for_forks()
    if device.type in THREAD_SAFE:
        return work()
    process, thread = _gpu_thread()
    if process != os.getpid():
        raise ModelError(
            f"{device.type} cannot be used in a process that was forked after load(); "
            'start processes with "spawn", or use compute="cpu"'
        )
    return thread.submit(work).result()


@cache
def _gpu_thread() -> tuple[int, ThreadPoolExecutor]:
    return os.getpid(), ThreadPoolExecutor(1, "streamguard-gpu")


@cache
def _prepare_for_forks() -> None:
    """A forked child has none of torch's threads, and would wait for them for ever."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))
