"""A recording as windows of speech that do not overlap."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from streamguard.audio.files import AudioFile
from streamguard.audio.samples import as_float32, check_samples
from streamguard.audio.timing import WINDOW_BLOCKS
from streamguard.engine.gate import GateState, SpeechGate
from streamguard.errors import AudioError
from streamguard.features.blocks import Block, BlockCutter
from streamguard.features.kinds import Feature


def speech_windows(
    path: Path, channel: int, features: Sequence[Feature], gate: SpeechGate
) -> Iterator[list[Block]]:
    state, pending = GateState(), list[Block]()
    try:
        for blocks in _blocks(AudioFile(path), channel, features):
            (flags,) = gate.find_speech([(state, blocks)])
            pending += [block for block, flag in zip(blocks, flags, strict=True) if flag]
            while len(pending) >= WINDOW_BLOCKS:
                yield pending[:WINDOW_BLOCKS]
                del pending[:WINDOW_BLOCKS]
    except AudioError as error:
        raise AudioError(f"{path}: {error}") from error
    if pending:
        yield pending


def _blocks(file: AudioFile, channel: int, features: Sequence[Feature]) -> Iterator[list[Block]]:
    if channel >= file.channels:
        raise AudioError(f"it has no channel {channel}; choose from 0 to {file.channels - 1}")
    cutter = BlockCutter(features, file.sample_rate)
    for piece in file.pieces():
        check_samples(piece.samples[channel])
        yield cutter.push(samples := as_float32(piece.samples[channel]))
    yield cutter.push(samples[:0], last=True)
