"""A Pipecat processor that judges the caller's voice. Needs the `pipecat` extra."""

import asyncio

from pipecat.frames.frames import CancelFrame, EndFrame, Frame, InputAudioRawFrame
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor

from streamguard.audio.pcm import PcmDecoder
from streamguard.engine.pool import Pool, PooledStream


class StreamguardProcessor(FrameProcessor):
    """Place it just after the input transport. Every frame passes through unchanged.

    Its events are `on_verdict` and `on_alert`, with a Verdict, and `on_summary`, with a Summary.
    Each participant and channel is scored alone, and numbered in `channel` as first heard.
    """

    def __init__(self, pool: Pool) -> None:
        super().__init__()
        self._pool = pool
        self._streams: dict[tuple[object, ...], PooledStream] = {}
        self._relays: list[asyncio.Task[None]] = []
        for event in ("on_verdict", "on_alert", "on_summary"):
            self._register_event_handler(event)

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, InputAudioRawFrame):
            self._hear(frame)
        elif isinstance(frame, EndFrame | CancelFrame):
            await self._finish()
        await self.push_frame(frame, direction)

    async def cleanup(self) -> None:
        await self._finish()
        await super().cleanup()  # type: ignore[no-untyped-call]

    def _hear(self, frame: InputAudioRawFrame) -> None:
        speaker = (getattr(frame, "user_id", None), frame.transport_source, frame.sample_rate)
        channels = PcmDecoder("s16le", frame.num_channels).decode(frame.audio)
        for channel, samples in enumerate(channels):
            if not (stream := self._streams.get(key := (*speaker, channel))):
                stream = self._pool.stream(frame.sample_rate, len(self._streams))
                self._streams[key] = stream
                self._relays.append(asyncio.create_task(self._relay(stream)))
            stream.push(samples)

    async def _relay(self, stream: PooledStream) -> None:
        async for verdict in stream:
            await self._call_event_handler("on_verdict", verdict)
            if verdict.alert:
                await self._call_event_handler("on_alert", verdict)
        await self._call_event_handler("on_summary", stream.summary)

    async def _finish(self) -> None:
        while self._streams:
            self._streams.popitem()[1].close()
        await asyncio.shield(asyncio.gather(*self._relays))
