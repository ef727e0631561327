"""`streamguard serve`."""

import signal
import sys
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from streamguard.cli import options
from streamguard.cli.options import Compute
from streamguard.cli.output import complain

OPEN_FILES = 10_240  # the most that macOS grants


class KeepAudio(StrEnum):
    NONE = "none"
    ALERTS = "alerts"


class Legs(StrEnum):
    ALL = "all"
    CALLER = "caller"


def serve(
    websocket: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="WebSocket protocols, the console and the API.  [default: 127.0.0.1:8765]",
        ),
    ] = None,
    audiosocket: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Asterisk AudioSocket.")
    ] = None,
    rtp: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="RTP over UDP.")] = None,
    sip: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="SIPREC, and plain SIP calls.")
    ] = None,
    allow: Annotated[
        list[str] | None,
        typer.Option(metavar="NETWORK", help="May send AudioSocket, RTP or SIP; may be repeated."),
    ] = None,
    public_url: Annotated[
        str | None,
        typer.Option(metavar="wss://HOST", help="The address that Twilio or Genesys signs."),
    ] = None,
    webhook: Annotated[
        str | None, typer.Option(metavar="URL", help="Post alerts, summaries and failures here.")
    ] = None,
    store: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar=options.STORE_VARIABLE,
            help="Where calls are remembered: sqlite:///PATH, postgresql://... or none.  "
            "[default: SQLite in your data folder]",
        ),
    ] = None,
    keep_days: Annotated[
        float | None, typer.Option(metavar="DAYS", help="How long calls are kept.  [default: 30]")
    ] = None,
    keep_audio: Annotated[
        KeepAudio | None, typer.Option(help="Keep the audio around each alert.  [default: none]")
    ] = None,
    legs: Annotated[
        Legs | None, typer.Option(help="Which sides of a call are scored.  [default: all]")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(help="YAML settings; options override them.")
    ] = None,
    as_json: options.JsonOption = False,
    model: options.ModelOption = "default",
    spoof_at: options.SpoofAtOption = None,
    compute: options.ComputeOption = Compute.AUTO,
    threads: options.ThreadsOption = 2,
) -> None:
    """Judge live calls from a phone system."""
    import asyncio

    from streamguard.server.config import Secrets, check_safety, read_config

    given = {"websocket": websocket, "audiosocket": audiosocket, "rtp": rtp, "sip": sip}
    settings = read_config(
        config,
        given
        | {"allowed_senders": allow, "public_url": public_url, "webhook": webhook, "store": store}
        | {"keep_days": keep_days, "keep_audio": keep_audio and keep_audio.value}
        | {"legs": legs and legs.value},
    )
    check_safety(settings, secrets := Secrets.from_environment())

    from streamguard.server.service import running

    detector = options.load_detector(model, compute, 1, spoof_at)  # the pool has the threads

    async def until_stopped() -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda caught, frame: loop.call_soon_threadsafe(stop.set))
        async with running(detector, settings, secrets, as_json, threads or 1) as service:
            listening = (f"{name} {url}" for name, url in service.urls.items())
            complain(f"Ready: {', '.join(listening)}")
            await stop.wait()

    _allow_many_connections()
    asyncio.run(until_stopped())


def _allow_many_connections() -> None:
    """The usual limit of 1,024 open files is soon taken by calls and idle clients."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else hard
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
