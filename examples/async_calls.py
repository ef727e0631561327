"""Judge several calls at once under asyncio: python examples/async_calls.py"""

import asyncio
from pathlib import Path

import soundfile

import streamguard


async def feed(stream: streamguard.PooledStream, audio: bytes) -> None:
    """Stands in for a socket that delivers 100 ms of 16-bit PCM at a time, but sooner."""
    size = stream.sample_rate // 10 * 2
    for start in range(0, len(audio), size):
        stream.push(audio[start : start + size])
        await asyncio.sleep(0.02)
    stream.close()


async def call(pool: streamguard.Pool, name: str) -> None:
    samples, rate = soundfile.read(Path(__file__).with_name(name), dtype="int16")
    stream = pool.stream(rate)
    feeding = asyncio.create_task(feed(stream, samples.tobytes()))
    async for verdict in stream:
        if verdict.alert:
            print(f"{name}: alert at {verdict.end_s} s")
    await feeding
    print(f"{name}: {stream.summary.label}")


async def main() -> None:
    async with streamguard.Pool(streamguard.load()) as pool:
        await asyncio.gather(call(pool, "genuine.flac"), call(pool, "synthetic.flac"))


asyncio.run(main())
