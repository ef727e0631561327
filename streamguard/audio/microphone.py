"""Microphones, through PortAudio."""

import queue
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamguard.errors import DeviceError

PACKET_S = 0.125
QUEUE_S = 10
STALL_S = 5  # without a packet, after which the device counts as gone
# ALSA's "default" and "pulse" offer this many channels or more, whatever is plugged in.
VIRTUAL_CHANNELS = 32
MME_NAME_LENGTH = 31


@dataclass(frozen=True, slots=True)
class InputDevice:
    index: int
    name: str
    sample_rate: int
    channels: int
    is_default: bool


@dataclass(frozen=True, slots=True)
class Packet:
    samples: NDArray[np.float32]
    lost_before: int  # samples dropped since the previous packet


def input_devices() -> list[InputDevice]:
    portaudio = _portaudio()
    devices = [
        InputDevice(
            device["index"],
            device["name"],
            round(device["default_samplerate"]),
            channels if channels < VIRTUAL_CHANNELS else 2,
            device["index"] == portaudio.default.device[0],
        )
        for device in portaudio.query_devices()
        if (channels := device["max_input_channels"])
    ]
    if not devices:
        raise DeviceError("no audio input found; plug in a microphone and allow access to it")
    return devices


def choose_input(devices: list[InputDevice], wanted: str) -> InputDevice:
    """The device meant by `mic` (the system default), an index or part of a name."""
    if wanted.lower() == "mic":
        matches = [device for device in devices if device.is_default]
    elif wanted.isdecimal():
        matches = [device for device in devices if device.index == int(wanted)]
    else:
        exact = [device for device in devices if wanted.casefold() == device.name.casefold()]
        matches = exact or [d for d in devices if wanted.casefold() in d.name.casefold()]
    if not matches:
        raise DeviceError(f"no audio input matches {wanted!r}; pick one from `streamguard devices`")
    # Windows lists one microphone under several host APIs, one of which cuts its name short.
    names_in_full = {d.name for d in matches if len(d.name) != MME_NAME_LENGTH}
    cut = {name[:MME_NAME_LENGTH] for name in names_in_full}
    if len(names_in_full | ({device.name for device in matches} - cut)) > 1:
        names = ", ".join(f"{device.index} ({device.name})" for device in matches)
        raise DeviceError(f"{wanted!r} matches several inputs; give one index of {names}")
    return matches[0]


class Microphone:
    """An input device, recording inside a `with` statement."""

    def __init__(self, device: InputDevice, queue_s: float = QUEUE_S) -> None:
        self._device = device
        self._queue = queue.Queue[Packet](max(1, round(queue_s / PACKET_S)))
        self._lost = 0

    def __enter__(self) -> Self:
        portaudio, device = _portaudio(), self._device
        try:
            self._stream = portaudio.InputStream(
                device=device.index,
                samplerate=device.sample_rate,
                channels=device.channels,
                blocksize=round(PACKET_S * device.sample_rate),
                dtype="float32",
                latency=2 * PACKET_S,
                callback=self._on_audio,
            )
            self._stream.start()
        except portaudio.PortAudioError as error:
            raise DeviceError(
                f"cannot open {device.name!r} ({error.args[0]}); close other programs that use it, "
                "or pick another from `streamguard devices`"
            ) from error
        return self

    def __exit__(self, *exception: object) -> None:
        # Closing waits for PortAudio's thread, which a sound server that has died may never wake.
        closing = threading.Thread(target=self._stream.close, daemon=True)
        closing.start()
        closing.join(STALL_S)

    def packets(self) -> Iterator[Packet]:
        """Mono packets from the loudest channel: mixing spaced microphones would colour a voice."""
        energy, channel = np.zeros(self._device.channels), 0
        while True:
            try:
                packet = self._queue.get(timeout=STALL_S)
            except queue.Empty:
                raise DeviceError(
                    f"{self._device.name!r} stopped delivering audio; plug it in again and restart"
                ) from None
            energy = 0.975 * energy + packet.samples.var(axis=1)
            if energy.max() > 2 * energy[channel]:
                channel = int(energy.argmax())
            yield Packet(packet.samples[channel], packet.lost_before)

    def _on_audio(self, samples: NDArray[np.float32], count: int, time: Any, status: Any) -> None:
        # PortAudio does not say how much an overflow lost, so it counts as one packet.
        self._lost += count * status.input_overflow
        try:
            self._queue.put_nowait(Packet(samples.T.copy(), self._lost))
            self._lost = 0
        except queue.Full:
            self._lost += count


def _portaudio() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise DeviceError(
            "PortAudio is missing; install it, on Debian or Ubuntu with "
            "`sudo apt install libportaudio2`"
        ) from error
    except Exception as error:  # its own error class is out of reach when the import fails
        raise DeviceError(f"{error}; check that the sound server is running") from error
    return sounddevice
