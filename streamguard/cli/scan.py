"""`streamguard scan`."""

from typing import Annotated

import typer

from streamguard.cli import options
from streamguard.cli.options import Compute
from streamguard.cli.output import JsonOutput, Output
from streamguard.errors import AudioError


def scan(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Files or folders.")],
    verdicts: Annotated[bool, typer.Option("--verdicts", help="Print every verdict.")] = False,
    as_json: options.JsonOption = False,
    fail_on: options.FailOnOption = None,
    model: options.ModelOption = "default",
    compute: options.ComputeOption = Compute.AUTO,
    threads: options.ThreadsOption = None,
) -> None:
    """Judge the voices in recordings."""
    from streamguard.audio.folders import find_recordings

    output = JsonOutput() if as_json else Output()
    detector = options.load_detector(model, compute, threads)
    failed = found = False

    def fail(source: str, error: AudioError) -> None:
        nonlocal failed
        failed = True
        output.error(source, error)

    for source in (source for path in paths for source in find_recordings(path, fail)):
        scanned = detector.scan(source)
        try:
            for verdict in scanned:
                if as_json or verdicts:
                    output.result(source, verdict)
        except AudioError as error:
            fail(source, error)
        for summary in scanned.summaries:
            output.result(source, summary)
            found |= summary.label == fail_on
    raise typer.Exit(options.INPUT_FAILED if failed else options.SPOOF_FOUND if found else 0)
