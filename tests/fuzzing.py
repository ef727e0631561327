"""Feeds arbitrary bytes to each parser that we wrote. Only a StreamguardError may come out.

For a coverage-guided run: pip install atheris, then python tests/fuzzing.py -max_total_time=120
"""

import asyncio
import json
import sys
from contextlib import suppress
from functools import cache

SEPARATOR = b"\xfe\xfd"
TARGETS = ("stream", "twilio", "genesys", "audiosocket", "rtp", "signature")


@cache
def valid_inputs():
    import play_call

    call_id, inputs = "0a1b2c3d-0000-4000-8000-000000000001", []
    for platform in play_call.PLATFORMS:
        target = TARGETS.index(
            {"telnyx": "twilio"}.get(platform, platform if platform in TARGETS else "stream")
        )
        parts = []
        for message in play_call.messages(platform, call_id, [bytes(8)] * 12):
            text = json.dumps(message) if isinstance(message, dict) else message
            parts.append(b"T" + text.encode() if isinstance(text, str) else b"B" + text)
        inputs.append(bytes([target]) + SEPARATOR.join(parts))
    pause = {"id": "", "type": "resumed", "seq": 2, "parameters": {"discarded": "PT1.5S"}}
    inputs.append(inputs[7].split(SEPARATOR)[0] + SEPARATOR + b"T" + json.dumps(pause).encode())
    inputs.append(inputs[8].replace(b"B\x80\x00", b"B\x80\x09"))  # G.722
    return [*inputs, b'\5Tsig1=("@authority");created=5;expires=9']


async def exercise(board, data):
    from streamguard import StreamguardError
    from streamguard.server.api.signatures import genesys_signed
    from streamguard.server.config import Config
    from streamguard.server.inputs.audiosocket import AudioSocket
    from streamguard.server.inputs.listeners import DIALOGUES
    from streamguard.server.inputs.rtp import RtpServer

    target, parts = TARGETS[data[0] % len(TARGETS)], data[1:].split(SEPARATOR)
    with suppress(StreamguardError):
        if target == "signature":
            text = data[2:].decode(errors="surrogateescape")
            assert not genesys_signed(
                {"signature-input": text, "signature": text}, "/", "h", b"k", 5
            )
        elif target == "rtp":
            server = RtpServer(board, Config())
            for part in parts:
                server.datagram_received(part[1:], ("127.0.0.1", 1))
            await server.close()
        elif target == "audiosocket":
            frames = AudioSocket(board, "slin")
            for part in parts:
                frames.receive(part[1:])
        else:
            dialogue = DIALOGUES[target](board, {}, json.dumps)
            for part in parts:
                if part[:1] == b"T":
                    dialogue.text(part[1:].decode(errors="replace"))
                else:
                    dialogue.binary(part[1:])
            dialogue.flush()
    await asyncio.gather(*(call.end() for call in list(board.calls)))


class NoScoring:
    """Stands in for the pool, so that the time goes to the parsers."""

    overloaded = False

    def __init__(self, detector):
        self._detector = detector

    def stream(self, rate, channel):
        from streamguard import PooledStream

        stream = PooledStream(self._detector.stream(rate, channel))
        stream._outbox.put_nowait(None)
        return stream


def make_board(detector):
    from streamguard.server.calls import Switchboard
    from streamguard.server.config import CallSettings

    return Switchboard(NoScoring(detector), detector, CallSettings())


if __name__ == "__main__":
    import tempfile
    from pathlib import Path

    import atheris

    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    with atheris.instrument_imports(include=["streamguard.server"]):
        import streamguard.server.service

    board, loop = make_board(streamguard.load()), asyncio.new_event_loop()
    with tempfile.TemporaryDirectory() as seeds:
        for number, seed in enumerate(valid_inputs()):
            Path(seeds, str(number)).write_bytes(seed)
        atheris.Setup(
            [*sys.argv, seeds], lambda data: loop.run_until_complete(exercise(board, data or b"\0"))
        )
        atheris.Fuzz()
