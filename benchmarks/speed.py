"""The cost of each interface on one thread, as a ratio to a baseline timed in the same run."""

import asyncio
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
import torch

import kernels_speed
import live_calls
import streamguard
import tools_speed
from common import COMMAND, EXAMPLES, cpu_seconds, launch, speech


def plain_baseline() -> float:
    """CPU seconds per audio second of a 6 x 256 Transformer redoing 4 s every 0.5 s."""
    layer = torch.nn.TransformerEncoderLayer(256, 8, 1024, batch_first=True)
    network, frames = torch.nn.TransformerEncoder(layer, 6).eval(), torch.randn(1, 401, 256)
    with torch.inference_mode():
        return 2 * cpu_seconds(lambda: network(frames), 15)


def one_stream(detector, seconds: float, rate: int) -> float:
    packets = speech(seconds, rate).reshape(-1, rate // 50)

    def call():
        stream = detector.stream(rate)
        for packet in packets:
            stream.push(packet)
        assert stream.summary.speech_s > 0.8 * seconds

    return cpu_seconds(call) / seconds


def pooled(detector, calls: int = 50, seconds: int = 10) -> float:
    """In real time, with the calls' blocks ending at different moments."""
    packets = (speech(seconds, 8000) * 32768).astype(np.int16).reshape(-1, 160)

    async def run():
        async with streamguard.Pool(detector) as pool:
            streams, clock = (
                [pool.stream(8000) for _ in range(calls)],
                asyncio.get_running_loop().time,
            )
            began = clock()
            for tick in range(len(packets) + 25):
                await asyncio.sleep(began + tick / 50 - clock())
                for number, stream in enumerate(streams):
                    if 0 <= (index := tick - number % 25) < len(packets):
                        stream.push(packets[index])

    return cpu_seconds(lambda: asyncio.run(run()), 1) / calls / seconds


def listening(path: Path, seconds: int = 10) -> float:
    """`listen`, while a PulseAudio server of its own plays a file into its input."""
    folders = dict.fromkeys(("XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"), str(path.parent))
    own = {"env": os.environ | folders | {"PULSE_SERVER": f"unix:{path.parent}/pulse/native"}}
    modules = ["-L", "module-native-protocol-unix", "-L", "module-null-sink norewinds=1"]
    started = [subprocess.Popen(["pulseaudio", "-n", *modules], stderr=subprocess.DEVNULL, **own)]
    try:
        time.sleep(1)
        started.append(subprocess.Popen(["paplay", path], **own))
        words = [*COMMAND, "listen", "--json", "--threads=1"]
        started.append(listener := subprocess.Popen(words, stdout=subprocess.PIPE, **own))
        assert listener.stdout.readline()
        began = live_calls.usage(listener.pid)[0]
        time.sleep(seconds)
        return (live_calls.usage(listener.pid)[0] - began) / seconds
    finally:
        for process in reversed(started):
            process.kill()
            process.communicate()


def main(folder: Path) -> None:
    torch.set_num_threads(1)
    kernels_speed.main()
    tools_speed.metrics()
    baseline, detector = plain_baseline(), streamguard.load(compute="cpu")

    def show(work: str, cost: float) -> None:
        print(
            f"{work:42} {1000 * cost:6.1f} ms/s {baseline / cost:5.1f}x {1 / cost:5.0f} calls/core",
            flush=True,
        )

    show("plain baseline", baseline)
    for rate in (8000, 16_000, 48_000):
        show(f"stream.push, 20 ms packets, {rate} Hz", one_stream(detector, 15, rate))
    show("Pool, 50 live calls at 8000 Hz", pooled(detector))
    for name in ("fused", "mosaic", "spaarsist", "tfparn", "fused+mosaic"):
        show(f"stream.push with {name}", one_stream(streamguard.load(name, "cpu"), 6, 16_000))
    for platform in live_calls.PLATFORMS:
        load = asyncio.run(live_calls.run(30, 8, [platform], ["--threads=1"], log=len))
        show(f"serve, 30 calls by {platform}", load / 30)
    for work, cost in tools_speed.costs(folder):
        show(work, cost)

    start_s = min(launch("scan", EXAMPLES / "genuine.flac", "--threads", 1)[0] for _ in range(3))
    for name, rate in (("long.wav", 8000), ("long.flac", 16_000), ("long.mp3", 48_000)):
        soundfile.write(path := folder / name, speech(180, rate), rate)
        show(
            f"scan, 3 min of {path.suffix} at {rate} Hz",
            cpu_seconds(lambda p=path: list(detector.scan(p)), 1) / 180,
        )
    if shutil.which("pulseaudio"):
        show("listen, at a virtual microphone", listening(folder / "long.flac"))
    (many := folder / "many").mkdir()
    for number in range(1000):
        soundfile.write(many / f"{number}.wav", speech(3, 8000), 8000)
    alone, paired = (launch("scan", many, "--threads", 1, "--jobs", jobs)[0] for jobs in (1, 2))
    show("streamguard scan, 1000 files of 3 s", (alone - start_s) / 3000)
    (few := folder / "few").mkdir()
    for number in range(16):  # a batch for each worker
        shutil.copy(many / f"{number}.wav", few)
    working = paired - launch("scan", few, "--threads", 1, "--jobs", 2)[0]
    print(
        f"the same with --jobs 2: {(alone - start_s) / working * 984 / 1000:.2f}x as fast, "
        f"and {alone / paired:.2f}x with start-up"
    )
    print(f"--help: {min(launch('--help')[0] for _ in range(3)):.2f} s")
    print(f"launch to the summary of a 5 s file: {start_s:.1f} s")


with tempfile.TemporaryDirectory() as scratch:
    main(Path(scratch))
