"""The cost of each interface on one thread, as a ratio to a baseline timed in the same run."""

import asyncio
import tempfile
from pathlib import Path

import librosa
import numpy as np
import soundfile
import torch

import streamguard
from common import EXAMPLES, cpu_seconds, launch, speech
from streamguard_kernels import Extractor, Framing, log_mel, mel_filters


def kernels() -> None:
    framing = Framing(1024, 1024, 160, "hamming")
    filters = torch.tensor(mel_filters(framing, 160), dtype=torch.float32)
    window = torch.hamming_window(1024)
    for seconds in (0.5, 4, 60):
        samples, rounds = speech(seconds, 16_000), range(round(240 / seconds))
        extractor = Extractor(log_mel(framing, 160))

        def with_torch(samples=samples):
            spectrum = torch.stft(
                torch.from_numpy(samples), 1024, 160, window=window, return_complex=True
            )
            return (filters @ (spectrum.real.square() + spectrum.imag.square())).log()

        def with_librosa(samples=samples):
            settings = {"n_fft": 1024, "hop_length": 160, "n_mels": 160, "window": "hamming"}
            return np.log(librosa.feature.melspectrogram(y=samples, sr=16_000, **settings))

        ours, stft, rosa = (
            cpu_seconds(
                lambda job=job, samples=samples, rounds=rounds: [job(samples).shape for _ in rounds]
            )
            for job in (lambda x, e=extractor: e.push(x)[0], with_torch, with_librosa)
        )
        print(
            f"log-Mel of {seconds:g} s: {stft / ours:.1f}x torch.stft, {rosa / ours:.1f}x librosa"
        )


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
        assert stream.summary.speech_s > 0.9 * seconds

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


def main(folder: Path) -> None:
    torch.set_num_threads(1)
    kernels()
    baseline, detector = plain_baseline(), streamguard.load(compute="cpu")

    def show(work: str, cost: float) -> None:
        print(
            f"{work:42} {1000 * cost:6.1f} ms/s {baseline / cost:5.1f}x {1 / cost:5.0f} calls/core",
            flush=True,
        )

    show("plain baseline", baseline)
    for rate in (8000, 16_000, 48_000):
        show(f"stream.push, 20 ms packets, {rate} Hz", one_stream(detector, 30, rate))
    show("Pool, 50 live calls at 8000 Hz", pooled(detector))
    show("stream.push with tfparn", one_stream(streamguard.load("tfparn", "cpu"), 8, 16_000))

    start_s = min(launch("scan", EXAMPLES / "genuine.flac", "--threads", 1)[0] for _ in range(3))
    for name, rate in (("long.wav", 8000), ("long.flac", 16_000), ("long.mp3", 48_000)):
        soundfile.write(path := folder / name, speech(300, rate), rate)
        show(
            f"scan, 5 min of {path.suffix} at {rate} Hz",
            cpu_seconds(lambda p=path: list(detector.scan(p)), 1) / 300,
        )
    (many := folder / "many").mkdir()
    for number in range(1000):
        soundfile.write(many / f"{number}.wav", speech(3, 8000), 8000)
    alone, paired = (launch("scan", many, "--threads", 1, "--jobs", jobs)[0] for jobs in (1, 2))
    show("streamguard scan, 1000 files of 3 s", (alone - start_s) / 3000)
    print(f"the same with --jobs 2, start-up included: {alone / paired:.2f}x as fast")
    print(f"--help: {min(launch('--help')[0] for _ in range(3)):.2f} s")
    print(f"launch to the summary of a 5 s file: {start_s:.1f} s")


with tempfile.TemporaryDirectory() as scratch:
    main(Path(scratch))
