"""Many recordings, in this process, in several, or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent import futures
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

import torch

from streamguard.audio.recording import file_of, size_of
from streamguard.engine.core import Engine
from streamguard.errors import ModelError, StreamguardError
from streamguard.models.store import read_model
from streamguard.recordings.channels import Selection
from streamguard.recordings.findings import Findings, Fingerprint
from streamguard.recordings.scan import Scan, scan_together
from streamguard.results import Verdict

BATCH_FILES = 8
BATCH_BYTES = 2 << 20  # a larger file goes alone
CONNECT_S = 15


@dataclass(frozen=True, slots=True)
class Job:
    """What a worker needs besides the files' names."""

    model: str
    version: str
    compute: str
    spoof_at: float | None
    selection: Selection
    folder: Path  # that relative paths start from
    threads: int
    wants_verdicts: bool
    wants_fingerprints: bool


def batches(sources: Iterable[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    total = 0
    for source in sources:
        size = size_of(source) or BATCH_BYTES  # a pipe may be endless
        if batch and (total + size > BATCH_BYTES or len(batch) == BATCH_FILES):
            yield batch
            batch, total = [], 0
        batch.append(source)
        total += size
    if batch:
        yield batch


def run_batch(
    scans: dict[Scan, str], wants_fingerprints: bool
) -> Iterator[tuple[str, Verdict | Findings]]:
    """Each source's verdicts and then its findings. The first source's verdicts are not held up."""
    held: dict[Scan, list[Verdict]] = {scan: [] for scan in scans}
    first = next(iter(scans))
    files = {scan: Fingerprint.of(file_of(scan.name)) for scan in scans if wants_fingerprints}
    for scan, _, verdict in scan_together(list(scans)):
        if scan is first:
            yield scans[scan], verdict
        else:
            held[scan].append(verdict)
    for scan, source in scans.items():
        yield from ((source, verdict) for verdict in held[scan])
        yield source, Findings.of(scan, source, files.get(scan))


def run_remotely(
    executor: futures.Executor, width: int, job: Job, sources: Sequence[str]
) -> Iterator[tuple[str, Verdict | Findings]]:
    """As `run_batch`, with `width` batches under way and in the order in which they finish."""
    waiting = batches(sources)
    running: set[futures.Future[list[tuple[str, Verdict | Findings]]]] = set()
    while True:
        running |= {executor.submit(_work, job, b) for b in islice(waiting, width - len(running))}
        if not running:
            return
        done, running = futures.wait(running, return_when=futures.FIRST_COMPLETED)
        for future in done:
            try:
                yield from future.result()
            except (futures.BrokenExecutor, futures.CancelledError) as error:
                raise StreamguardError(
                    "a worker was lost; check its memory, then go on with --output and --resume"
                ) from error


@contextmanager
def local_workers(count: int) -> Iterator[tuple[futures.Executor, int]]:
    """An executor, and the number of batches that keeps it busy."""
    context = multiprocessing.get_context("spawn")
    with futures.ProcessPoolExecutor(count, context, _follow_parent) as pool:
        try:
            yield pool, 2 * count
        except BaseException:
            for worker in multiprocessing.active_children():
                worker.terminate()
            raise


@contextmanager
def cluster_workers(address: str) -> Iterator[tuple[futures.Executor, int]]:
    try:
        from distributed import Client
    except ImportError as error:
        raise StreamguardError("--scheduler needs Dask: pip install '.[cluster]'") from error
    with ExitStack() as stack:
        try:
            client = stack.enter_context(Client(address, timeout=CONNECT_S, set_as_default=False))
        except (OSError, ValueError) as error:
            raise StreamguardError(
                f"no Dask scheduler at {address!r}; check the address"
            ) from error
        yield client.get_executor(pure=False), max(4 * sum(client.nthreads().values()), 16)


def _follow_parent() -> None:
    """Leave Ctrl+C to the parent, and do not outlive it if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@cache
def _detector(model: str, compute: str, spoof_at: float | None, version: str) -> Engine:
    detector = Engine(read_model(model), compute, spoof_at)
    if detector.version != version:
        raise ModelError(f"a worker has model {detector.version}, not {version}; install the same")
    return detector


def _work(job: Job, sources: list[str]) -> list[tuple[str, Verdict | Findings]]:
    torch.set_num_threads(job.threads)
    detector = _detector(job.model, job.compute, job.spoof_at, job.version)
    scans = {Scan(detector, str(job.folder / name), job.selection): name for name in sources}
    found = run_batch(scans, job.wants_fingerprints)
    return [item for item in found if job.wants_verdicts or isinstance(item[1], Findings)]
