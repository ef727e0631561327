"""Real-time calls against `streamguard serve`, by four protocols or those named (Linux only).

python benchmarks/live_calls.py [CALLS] [SECONDS] [PLATFORM...]

With `siprec`, each call has two legs that both speak all the time. To see an overload, ask for more
`audiosocket` calls than the machine can take, perhaps with a slow model in STREAMGUARD_MODEL.
"""

import asyncio
import json
import re
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import numpy as np

from common import COMMAND, EXAMPLES
from ticker import PACKET_S, Ticker

sys.path.append(str(EXAMPLES))
import play_call
import play_siprec

# How many messages come before the first audio; the client paces them like audio.
PLATFORMS = {"stream": 1, "twilio": 2, "audiosocket": 1, "rtp": 0}


def usage(pid: int) -> tuple[float, float]:
    """(CPU seconds, resident MB)"""
    fields = Path(f"/proc/{pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / 100, int(fields[23]) * 4096 / 2**20


async def until_idle(address: str) -> None:
    async with aiohttp.ClientSession() as session:
        while "live_calls 0.0" not in await (await session.get(f"http://{address}/metrics")).text():
            await asyncio.sleep(0.5)


async def run(calls=100, seconds=600, platforms=tuple(PLATFORMS), words=(), log=print):
    """Returns the cores that the server took, the 99th percentile of delay in ms, and how many
    legs it heard."""
    launched = time.monotonic()
    listeners = [f"--{name}=127.0.0.1:0" for name in ("websocket", "audiosocket", "rtp", "sip")]
    legs = calls + sum(platforms[n % len(platforms)] == "siprec" for n in range(calls))
    pipes = dict.fromkeys(("stdout", "stderr"), asyncio.subprocess.PIPE)
    server = await asyncio.create_subprocess_exec(
        *COMMAND, "serve", "--json", "--store=none", *listeners, *words, **pipes
    )
    addresses = dict(
        re.findall(r"(\w+) \w+://([\d.:]+)", (await server.stderr.readline()).decode())
    )
    log(f"ready after {time.monotonic() - launched:.1f} s, {usage(server.pid)[1]:.0f} MB")
    audio = {}
    for platform in PLATFORMS:
        spoken = play_call.packets(EXAMPLES / "genuine.flac", platform)[12:-13]
        audio[platform] = [spoken[n % len(spoken)] for n in range(round(seconds / PACKET_S))]
    began, delays, endings, summaries, errors = {}, [], [], [], []
    ticker = Ticker()

    async def call(number: int) -> None:
        await asyncio.sleep(min(5, seconds / 8) * number / calls + 0.003 * (number % 7))
        platform, call_id = platforms[number % len(platforms)], str(uuid.uuid4())
        began[call_id[:8]] = time.monotonic() + (PLATFORMS.get(platform, 0) - 1) * PACKET_S
        address = addresses.get(platform, addresses["websocket"])
        with suppress(aiohttp.ClientError, ConnectionError):  # refused, and so without a summary
            if platform == "siprec":
                await play_siprec.play(addresses["sip"], [audio["rtp"]] * 2, call_id)
            elif platform == "audiosocket":
                await ticker.play(address, play_call.messages(platform, call_id, audio[platform]))
            else:
                await play_call.play(platform, address, audio[platform], call_id, on_reply=len)

    async def listen() -> None:
        async for line in server.stdout:
            event = json.loads(line)
            is_rtp = "/" in event["source"]
            elapsed_s = time.monotonic() - began.get(event["source"].split("/")[-1][:8], 0)
            if event["type"] == "error":
                errors.append(event["message"])
            elif event["type"] == "summary":
                summaries.append(event)
                endings.extend([] if is_rtp else [elapsed_s - seconds])  # RTP has no hang-up
            elif event["type"] == "verdict" and event["end_s"] < seconds:
                delays.append(elapsed_s - event["end_s"])

    async def watch() -> float:
        await asyncio.sleep(0.2 * seconds)
        early = usage(server.pid)
        await asyncio.sleep(0.8 * seconds)
        late = usage(server.pid)
        log(f"memory at a fifth of the run {early[1]:.0f} MB, at its end {late[1]:.0f} MB")
        return (late[0] - early[0]) / (0.8 * seconds)

    listening = asyncio.create_task(listen())
    try:
        async with asyncio.timeout(seconds + 60):
            load, *_ = await asyncio.gather(watch(), *map(call, range(calls)))
            await until_idle(addresses["websocket"])
    finally:
        server.terminate()
        await server.wait()
        await listening
    heard_s = sum(summary["duration_s"] * summary["heard_fraction"] for summary in summaries)
    lost_s = len(summaries) * seconds - heard_s
    log(f"{len(summaries)} of {legs} legs admitted, {lost_s:.2f} s lost")
    log(f"{len(errors)} errors: {sorted(set(errors))[:3]}")
    median, tail, worst = 1000 * np.percentile(delays, (50, 99, 100))
    log(f"{len(delays)} verdicts, in ms: median {median:.0f}, p99 {tail:.0f}, worst {worst:.0f}")
    log(f"slowest summary after a hang-up: {1000 * max(endings, default=0):.0f} ms")
    log(f"server load {load:.2f} cores")
    return load, tail, heard_s / seconds


if __name__ == "__main__":
    sizes, named = map(int, sys.argv[1:3]), tuple(sys.argv[3:] or PLATFORMS)
    with TemporaryDirectory() as folder:
        Path(folder, "serve.yaml").write_text("limits: {calls: 10000}")
        words = (f"--store=sqlite:///{folder}/calls.db", f"--config={folder}/serve.yaml")
        asyncio.run(run(*sizes, platforms=named, words=words))
