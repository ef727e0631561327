"""Judge the caller in a Pipecat pipeline: python examples/pipecat_pipeline.py

In a bot, the processor goes just after `transport.input()`. Here a file stands in for that.
"""

import asyncio
from pathlib import Path

import soundfile
from pipecat.frames.frames import EndFrame, InputAudioRawFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.workers.runner import WorkerRunner

import streamguard
from streamguard.pipecat import StreamguardProcessor


async def main() -> None:
    samples, rate = soundfile.read(Path(__file__).with_name("synthetic.flac"), dtype="int16")
    async with streamguard.Pool(streamguard.load()) as pool:
        guard = StreamguardProcessor(pool)

        @guard.event_handler("on_alert")
        async def on_alert(processor: StreamguardProcessor, verdict: streamguard.Verdict) -> None:
            print(f"alert at {verdict.end_s} s")

        @guard.event_handler("on_summary")
        async def on_summary(processor: StreamguardProcessor, summary: streamguard.Summary) -> None:
            print(f"the caller: {summary.label}")

        worker, runner = PipelineWorker(Pipeline([guard])), WorkerRunner()
        packets = (samples[start : start + 320] for start in range(0, samples.size, 320))
        frames = [InputAudioRawFrame(packet.tobytes(), rate, 1) for packet in packets]
        await worker.queue_frames([*frames, EndFrame()])
        await runner.add_workers(worker)
        await runner.run()


asyncio.run(main())
