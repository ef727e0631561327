"""The cost of each interface on one thread, as a ratio to a baseline timed in the same run.

It uses the default model, or the one that STREAMGUARD_MODEL names.
"""

import argparse
import asyncio
import os
import pty
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import torch

import kernels_speed
import live_calls
import streamguard
import tools_speed
from common import COMMAND, EXAMPLES, MODEL, cpu_seconds, launch, speech
from streamguard.models.store import shipped_models

Rows = Iterator[tuple[str, float]]  # a name, and CPU seconds for each second of audio


def plain_baseline() -> float:
    """CPU seconds per audio second of a 6 x 256 Transformer redoing 4 s every 0.5 s."""
    layer = torch.nn.TransformerEncoderLayer(256, 8, 1024, batch_first=True)
    network, frames = torch.nn.TransformerEncoder(layer, 6).eval(), torch.randn(1, 401, 256)
    with torch.inference_mode():
        return 2 * cpu_seconds(lambda: network(frames), 15)


def one_stream(model: str, seconds: float, rate: int) -> float:
    detector, packets = (
        streamguard.load(model, "cpu"),
        speech(seconds, rate).reshape(-1, rate // 50),
    )

    def call():
        stream = detector.stream(rate)
        for packet in packets:
            stream.push(packet)
        assert stream.summary.speech_s > 0.8 * seconds

    return cpu_seconds(call) / seconds


def push(folder: Path, given: argparse.Namespace) -> Rows:
    for rate in (8000, 16_000, 48_000):
        yield f"stream.push, 20 ms packets, {rate} Hz", one_stream(MODEL, 15, rate)


def models(folder: Path, given: argparse.Namespace) -> Rows:
    for name in (*shipped_models(), "coherence-4+mosaic"):
        yield f"stream.push with {name}", one_stream(name, 6, 16_000)


def pool(folder: Path, given: argparse.Namespace, seconds: int = 6) -> Rows:
    """In real time, with the calls' blocks ending at different moments."""
    detector = streamguard.load(MODEL, "cpu")
    packets = (speech(seconds, 8000) * 32768).astype(np.int16).reshape(-1, 160)

    async def run():
        async with streamguard.Pool(detector) as pool:
            streams = [pool.stream(8000) for _ in range(given.calls)]
            began = time.monotonic()
            for tick in range(len(packets) + 25):
                await asyncio.sleep(began + tick / 50 - time.monotonic())
                for number, stream in enumerate(streams):
                    if 0 <= (index := tick - number % 25) < len(packets):
                        stream.push(packets[index])

    began = time.process_time()
    asyncio.run(run())
    cost = (time.process_time() - began) / given.calls / seconds
    yield f"Pool, {given.calls} live calls at 8000 Hz", cost


def serve(folder: Path, given: argparse.Namespace) -> Rows:
    """With the store on. A SIPREC call has two legs, and so counts twice. A slow
    machine refuses some calls, and only those that it heard count.

    A delay of seconds means that the server fell behind, and that the cost shown is too low.
    """
    for platform in (*live_calls.PLATFORMS, "siprec"):
        legs = 2 if platform == "siprec" else 1
        calls, words = given.calls // legs, ["--threads=1", f"--store=sqlite:///{folder}/calls.db"]
        load, tail, heard = asyncio.run(live_calls.run(calls, 8, [platform], words, log=len))
        yield f"serve, {heard:.0f} legs by {platform}, p99 {tail:.0f} ms", load / heard


def listen(folder: Path, given: argparse.Namespace, seconds: int = 8) -> Rows:
    """On a terminal, while a PulseAudio server of its own plays a file into its input."""
    if not shutil.which("pulseaudio"):
        return print("listen is left out: it needs pulseaudio")
    soundfile.write(path := folder / "played.flac", speech(60, 16_000), 16_000)
    own = dict.fromkeys(("XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"), str(folder))
    env = os.environ | own | {"PULSE_SERVER": f"unix:{folder}/pulse/native", "TERM": "xterm"}
    modules = ["-L", "module-native-protocol-unix", "-L", "module-null-sink norewinds=1"]
    screen, terminal = pty.openpty()
    started = [subprocess.Popen(["pulseaudio", "-n", *modules], stderr=subprocess.DEVNULL, env=env)]
    try:
        time.sleep(1)
        started.append(subprocess.Popen(["paplay", path], env=env))
        started.append(listener := subprocess.Popen([*COMMAND, "listen"], stdout=terminal, env=env))
        os.close(terminal)
        assert os.read(screen, 4096)
        began, used_s = time.monotonic(), live_calls.usage(listener.pid)[0]
        while (taken_s := time.monotonic() - began) < seconds:
            assert os.read(screen, 4096)
        yield "listen, with its display", (live_calls.usage(listener.pid)[0] - used_s) / taken_s
    finally:
        for process in reversed(started):
            process.kill()
            process.wait()
        os.close(screen)


def scan(folder: Path, given: argparse.Namespace) -> Rows:
    detector = streamguard.load(MODEL, "cpu")
    for name, rate in (("long.wav", 8000), ("long.flac", 16_000), ("long.mp3", 48_000)):
        soundfile.write(path := folder / name, speech(180, rate), rate)
        cost = cpu_seconds(lambda path=path: list(detector.scan(path)), 1) / 180
        yield f"scan, 3 min of {path.suffix} at {rate} Hz", cost


def files(folder: Path, given: argparse.Namespace) -> Rows:
    """By the clock, less the time to start."""
    count, batches, samples = given.files, 16, speech(3, 8000)  # a batch for each of two workers
    for name, size in (("many", count), ("few", batches)):
        (folder / name).mkdir()
        for number in range(size):
            soundfile.write(folder / name / f"{number}.wav", samples, 8000)
    (alone, peak), (alone_few, _), (paired, _), (paired_few, _) = (
        launch("scan", folder / name, "--threads", 1, "--jobs", jobs)
        for jobs in (1, 2)
        for name in ("many", "few")
    )
    yield f"streamguard scan, {count} files of 3 s", (alone - alone_few) / (count - batches) / 3
    print(f"its peak memory: {peak:.0f} MB")
    gain = (alone - alone_few) / (paired - paired_few)
    print(f"the same with --jobs 2: {gain:.2f}x as fast, and {alone / paired:.2f}x with start-up")


def start() -> None:
    print(f"--help: {min(launch('--help')[0] for _ in range(3)):.2f} s")
    start_s = min(launch("scan", EXAMPLES / "genuine.flac", "--threads", 1)[0] for _ in range(2))
    print(f"launch to the summary of a 5 s file: {start_s:.1f} s")


def tools(folder: Path, given: argparse.Namespace) -> Rows:
    return tools_speed.costs(folder)


def main() -> None:
    timed = {f.__name__: f for f in (push, models, pool, serve, listen, scan, files, tools)}
    others = {"start": start, "kernels": kernels_speed.main, "metrics": tools_speed.metrics}
    names = [*timed, *others]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"of rows: {', '.join(names)}; by default all")
    parser.add_argument("--calls", type=int, default=100)
    parser.add_argument("--files", type=int, default=1000)
    given = parser.parse_args()
    if unknown := set(given.groups) - set(names):
        parser.error(f"no group is called {unknown.pop()}; choose from {', '.join(names)}")
    torch.set_num_threads(1)
    baseline = plain_baseline()

    def show(work: str, cost: float) -> None:
        figures = f"{1000 * cost:6.1f} ms/s {baseline / cost:5.1f}x {1 / cost:5.0f} calls/core"
        print(f"{work:44} {figures}", flush=True)

    show("plain baseline", baseline)
    for name in given.groups or names:
        if name in others:
            others[name]()
            continue
        with tempfile.TemporaryDirectory() as folder:
            for row in timed[name](Path(folder), given):
                show(*row)


main()
