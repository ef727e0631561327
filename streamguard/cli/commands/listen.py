"""`streamguard listen` and `streamguard devices`."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamguard.cli import options
from streamguard.cli.options import Compute
from streamguard.cli.output import JsonOutput, Output, complain, write_json
from streamguard.errors import StreamguardError
from streamguard.output.text import printable
from streamguard.results import Verdict

if TYPE_CHECKING:
    from streamguard.audio.microphone import Packet
    from streamguard.engine.stream import Stream

MUTED_S = 2
MUTED_WARNING = (
    "the microphone delivers only zeros; unmute it or, on macOS, allow this terminal under "
    "Privacy & Security > Microphone"
)


def listen(
    device: Annotated[
        str, typer.Option(help="mic (the system default), an index, or part of a name.")
    ] = "mic",
    duration: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="Stop after this long.")
    ] = None,
    as_json: options.JsonOption = False,
    fail_on: options.FailOnOption = None,
    model: options.ModelOption = "default",
    spoof_at: options.SpoofAtOption = None,
    compute: options.ComputeOption = Compute.AUTO,
    threads: options.ThreadsOption = 1,
) -> None:
    """Judge the voice at a microphone, live."""
    from streamguard.audio.microphone import Microphone, choose_input, input_devices
    from streamguard.cli.display import LiveDisplay

    output = JsonOutput() if as_json else Output()
    stream, failure = None, None
    try:
        chosen = choose_input(input_devices(), device)
        detector = options.load_detector(model, compute, threads, spoof_at)
        with ExitStack() as stack:
            stopping = stack.enter_context(_stop_signals())
            stack.enter_context(_native_messages_hidden())
            microphone = stack.enter_context(Microphone(chosen))
            stream = detector.stream(chosen.sample_rate)
            display = None
            if sys.stdout.isatty() and not as_json:
                output = display = stack.enter_context(LiveDisplay(chosen.name))
            else:
                complain(f"Listening to {chosen.name} at {chosen.sample_rate} Hz; Ctrl+C to stop")
            for packet, verdicts in _feed(stream, microphone.packets(), duration, output.warning):
                for verdict in verdicts:
                    output.result(device, verdict)
                if display:
                    display.level(float(abs(packet.samples).max()))
                if stopping:
                    break
    except StreamguardError as error:
        failure = error
    if stream:
        for result in (*stream.finish(), stream.summary):
            output.result(device, result)
    if failure:
        output.error(device, failure)
        raise typer.Exit(options.INPUT_FAILED)
    if stream and stream.summary.label == fail_on:
        raise typer.Exit(options.SPOOF_FOUND)


def devices(as_json: options.JsonOption = False) -> None:
    """List the audio inputs that `listen --device` can use."""
    from streamguard.audio.microphone import input_devices

    for device in input_devices():
        if as_json:
            write_json({"type": "device", "source": device.name} | asdict(device))
        else:
            details = f"{device.sample_rate} Hz, {device.channels} ch"
            default = "  (mic, the default)" if device.is_default else ""
            print(f"{device.index:3}  {printable(device.name)}  [{details}]{default}")


def _feed(
    stream: Stream,
    packets: Iterator[Packet],
    duration: float | None,
    warn: Callable[[str], None],
) -> Iterator[tuple[Packet, list[Verdict]]]:
    """Push packets until `duration` has passed, warning of lost audio and of a muted input."""
    rate = stream.sample_rate
    left = float("inf") if duration is None else duration * rate
    zeros, warned = 0, False
    for packet in packets:
        lost = round(min(packet.lost_before, left))
        samples = packet.samples[: round(min(packet.samples.size, left - lost))]
        left -= lost + samples.size
        if lost:
            warn(f"dropped {lost / rate:.2f} s of audio; the computer is too busy")
        zeros = 0 if samples.any() else zeros + samples.size
        # Once only: headsets with a noise gate deliver zeros in every pause.
        if zeros >= MUTED_S * rate and not warned:
            warn(MUTED_WARNING)
            warned = True
        yield packet, (stream.skip(lost) if lost else []) + stream.push(samples)
        if left < 1:
            return


@contextmanager
def _native_messages_hidden() -> Iterator[None]:
    """PortAudio and ALSA print lines of their source code when a device goes away."""
    with os.fdopen(os.dup(2), "w", errors="backslashreplace") as ours, redirect_stderr(ours):
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(ours.fileno(), 2)


@contextmanager
def _stop_signals() -> Iterator[list[int]]:
    """A list that Ctrl+C or a kill adds to, so that no packet is left half processed."""
    received: list[int] = []
    previous = {
        number: signal.signal(number, lambda caught, frame: received.append(caught))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
