"""Play a file to `streamguard serve` as a live call, the way each platform would send it.

python examples/play_call.py examples/synthetic.flac --as twilio
"""

import argparse
import asyncio
import base64
import io
import json
import os
import struct
import uuid
from collections.abc import Iterator

import aiohttp
import soundfile
import soxr

RATE, PACKET = 8000, 160
LINEAR = ("stream", "freeswitch", "vonage", "audiosocket")
PLATFORMS = (*LINEAR, "asterisk", "twilio", "telnyx", "genesys", "rtp")
ROUTES = {"twilio": "twilio", "telnyx": "telnyx", "genesys": "genesys"}


def packets(path: str, platform: str) -> list[bytes]:
    """20 ms each, of 16-bit PCM or mu-law."""
    samples, rate = soundfile.read(path, always_2d=True)
    line = soxr.resample(samples[:, 0], rate, RATE).clip(-1, 1)
    coding, size = ("PCM_16", 2 * PACKET) if platform in LINEAR else ("ULAW", PACKET)
    soundfile.write(file := io.BytesIO(), line, RATE, coding, "LITTLE", "RAW")
    audio = file.getvalue()
    return [audio[start : start + size] for start in range(0, len(audio), size)]


def messages(platform: str, call_id: str, audio: list[bytes]) -> Iterator[bytes | str | dict]:
    """Everything that the platform sends in one call."""
    match platform:
        case "stream" | "freeswitch":
            yield from ({"call_id": call_id, "rate": RATE}, *audio, {"type": "end"})
        case "vonage":
            kind = f"audio/l16;rate={RATE}"
            yield {"event": "websocket:connected", "content-type": kind, "call_id": call_id}
            yield from audio
        case "asterisk":
            yield f"MEDIA_START connection_id:1 channel_id:{call_id} format:ulaw ptime:20"
            yield from audio
        case "twilio" | "telnyx":
            twilio = {"callSid": call_id, "mediaFormat": {"encoding": "audio/x-mulaw"}}
            telnyx = {"call_control_id": call_id, "media_format": {"encoding": "PCMU"}}
            yield {"event": "connected"}
            yield {"event": "start", "start": twilio if platform == "twilio" else telnyx}
            for n, packet in enumerate(audio):
                media = {"track": "inbound", "chunk": str(n + 1), "timestamp": str(20 * n)}
                yield {
                    "event": "media",
                    "media": media | {"payload": base64.b64encode(packet).decode()},
                }
            yield {"event": "stop"}
        case "genesys":
            header = {"version": "2", "id": str(uuid.uuid4())}
            offer = {"type": "audio", "format": "PCMU", "channels": ["external"], "rate": RATE}
            opening = {"conversationId": call_id, "media": [offer]}
            yield header | {"type": "open", "seq": 1, "parameters": opening}
            yield from audio
            yield header | {"type": "close", "seq": 2, "parameters": {"reason": "end"}}
        case "audiosocket":
            yield b"\x01\x00\x10" + uuid.UUID(call_id).bytes
            yield from (struct.pack(">BH", 0x10, len(packet)) + packet for packet in audio)
            yield b"\0\0\0"
        case "rtp":
            ssrc = uuid.UUID(call_id).time_low
            for n, packet in enumerate(audio):
                yield struct.pack(">BBHII", 0x80, 0, n % 2**16, n * PACKET, ssrc) + packet


async def play(
    platform: str, address: str, audio: list[bytes], call_id: str, speed: float = 1, on_reply=print
) -> None:
    loop, (host, _, port) = asyncio.get_running_loop(), address.rpartition(":")

    async def paced():
        began = loop.time()
        for n, message in enumerate(messages(platform, call_id, audio)):
            await asyncio.sleep(began + n * PACKET / RATE / speed - loop.time())
            yield json.dumps(message) if isinstance(message, dict) else message

    if platform == "rtp":
        udp, _ = await loop.create_datagram_endpoint(
            asyncio.DatagramProtocol, remote_addr=(host, int(port))
        )
        async for message in paced():
            udp.sendto(message)
        udp.close()
    elif platform == "audiosocket":
        reader, writer = await asyncio.open_connection(host, int(port))
        async for message in paced():
            writer.write(message)
        await reader.read()
        writer.close()
    else:
        headers = {"Authorization": f"Bearer {os.environ.get('STREAMGUARD_TOKEN', '-')}"}
        url = f"ws://{address}/{ROUTES.get(platform, 'stream')}"
        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(url, headers=headers) as socket,
        ):

            async def listen() -> None:
                async for reply in socket:
                    on_reply(reply.data)

            listening = asyncio.create_task(listen())
            async for message in paced():
                await (socket.send_str if isinstance(message, str) else socket.send_bytes)(message)
            if platform in ("vonage", "asterisk"):  # they hang up by closing
                await socket.close()
            await listening


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--as", dest="platform", choices=PLATFORMS, default="stream")
    parser.add_argument("--to", default="127.0.0.1:8765", metavar="HOST:PORT")
    given = parser.parse_args()
    asyncio.run(
        play(given.platform, given.to, packets(given.file, given.platform), str(uuid.uuid4()))
    )
