"""`streamguard scan`."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from enum import StrEnum
from io import BufferedIOBase
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from streamguard.audio.codecs.table import Encoding
from streamguard.cli import options
from streamguard.cli.options import Compute
from streamguard.output.text import parse_time
from streamguard.results import Verdict

if TYPE_CHECKING:
    from streamguard.recordings.findings import Findings
    from streamguard.recordings.formats import Format


class FormatName(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    AUDACITY = "audacity"


SUFFIXES = {".jsonl": FormatName.JSON, ".json": FormatName.JSON, ".csv": FormatName.CSV}
NAMED_LEFT_OUT = 3
ONE_AT_A_TIME = "Audacity labels are for one recording at a time"


def scan(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PATH...", help="Files, folders, or - for standard input."),
    ],
    as_json: options.JsonOption = False,
    format_name: Annotated[
        FormatName | None,
        typer.Option("--format", help="[default: by --output's extension, or table]"),
    ] = None,
    verdicts: Annotated[
        bool, typer.Option("--verdicts", help="List every verdict in the table.")
    ] = False,
    output: Annotated[Path | None, typer.Option(help="Write results to this file.")] = None,
    report: Annotated[
        Path | None, typer.Option(help="Also write a report: NAME.html, or NAME.zip to send.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with an unfinished --output.")
    ] = False,
    overwrite: options.OverwriteOption = False,
    channel: Annotated[
        list[int] | None,
        typer.Option(min=0, help="Score only this channel, from 0; may be repeated."),
    ] = None,
    mix: Annotated[bool, typer.Option("--mix", help="Mix all channels into one.")] = False,
    start: Annotated[
        float | None, typer.Option(parser=parse_time, metavar="TIME", help="Such as 90 or 1:30.")
    ] = None,
    end: Annotated[float | None, typer.Option(parser=parse_time, metavar="TIME")] = None,
    rate: Annotated[
        int | None, typer.Option(metavar="HZ", help="Standard input is raw audio at this rate.")
    ] = None,
    encoding: Annotated[Encoding, typer.Option(help="Of raw audio.")] = Encoding.S16LE,
    raw_channels: Annotated[int, typer.Option(min=1, max=64, help="Of raw audio.")] = 1,
    jobs: Annotated[int, typer.Option(min=1, max=1024, help="Processes that scan files.")] = 1,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Scan on this Dask cluster.")
    ] = None,
    fail_on: options.FailOnOption = None,
    model: options.ModelOption = "default",
    spoof_at: options.SpoofAtOption = None,
    compute: options.ComputeOption = Compute.AUTO,
    threads: options.ThreadsOption = None,
) -> None:
    """Judge the voices in recordings, and find the parts that are fake."""
    live, remote = "-" in paths, jobs > 1 or scheduler is not None
    several = len(paths) > 1 or Path(paths[0]).is_dir()
    by_suffix = SUFFIXES.get(output.suffix.lower()) if output else None
    name = format_name or (FormatName.JSON if as_json else by_suffix or FormatName.TABLE)
    start, end = start or 0, math.inf if end is None else end
    options.refuse_wrong_usage(
        (as_json and name != FormatName.JSON, f"--json contradicts --format {name}"),
        (name == FormatName.AUDACITY and several, ONE_AT_A_TIME),
        (resume and not output, "--resume needs --output"),
        (resume and overwrite and not report, "with --resume, --overwrite is only for --report"),
        (mix and channel, "give --mix or --channel, not both"),
        (start >= end, f"--start ({start:g} s) must come before --end ({end:g} s)"),
        (rate is not None and not live, "--rate is for raw audio on standard input (-)"),
        (
            live and (remote or report or resume),
            "--jobs, --scheduler, --report and --resume need files, not -",
        ),
        (
            output and report and output.resolve() == report.resolve(),
            "--output and --report are one file",
        ),
    )

    from streamguard.audio.folders import find_all
    from streamguard.audio.recording import Recording, names_in
    from streamguard.audio.source import RawSource
    from streamguard.cli.results import Outputs, Results
    from streamguard.models.store import from_anywhere
    from streamguard.recordings import jobs as work
    from streamguard.recordings.channels import Selection
    from streamguard.recordings.report.destination import Destination
    from streamguard.recordings.scan import Scan

    left_out: list[str] = []
    sources, problems = find_all(paths, left_out.append)
    sources = [name for source in sources for name in names_in(source)]
    options.refuse_wrong_usage((name == FormatName.AUDACITY and sources[1:], ONE_AT_A_TIME))
    outputs = Outputs(output, Destination(report) if report else None, resume, overwrite)
    outputs.check(sources)
    detector = options.load_detector(model, compute, threads, spoof_at)
    selection = Selection("mix" if mix else tuple(channel or ()), start, end)
    to_terminal = not output and sys.stdout.isatty()
    style = _format(name, verdicts or live, to_terminal)

    def run_here(results: Results, pending: list[str]) -> Iterator[tuple[str, Verdict | Findings]]:
        pipe = cast(BufferedIOBase, sys.stdin.buffer) if rate is not None else None
        raw = Recording([RawSource(pipe, encoding, rate or 0, raw_channels)]) if pipe else None
        for batch in work.batches(pending):
            scans = {Scan(detector, n, selection, raw if n == "-" else None): n for n in batch}
            results.watch(next(iter(scans)))
            yield from work.run_batch(scans, results.wants_fingerprints)

    with ExitStack() as stack:
        results = stack.enter_context(closing(Results(detector, selection, style, outputs)))
        pending = results.begin(sources, problems, model != options.default_model())
        if remote:
            workers = work.cluster_workers(scheduler) if scheduler else work.local_workers(jobs)
            job = work.Job(
                from_anywhere(model),
                detector.version,
                compute.value,
                spoof_at,
                selection,
                Path.cwd(),
                threads or 1,
                style.wants_verdicts,
                results.wants_fingerprints,
            )
            found = work.run_remotely(*stack.enter_context(workers), job, pending)
        else:
            found = run_here(results, pending)
        for source, item in found:
            results.add(source, item)
        results.finish()
        if left_out := [path for path in left_out if not outputs.includes(Path(path))]:
            results.tell(_left_out_note(left_out))
    spoofed = fail_on is not None and fail_on in results.outcomes
    failed = "error" in results.outcomes
    raise typer.Exit(options.INPUT_FAILED if failed else options.SPOOF_FOUND if spoofed else 0)


def _left_out_note(paths: list[str]) -> str:
    count = f"{len(paths):,} files or links" if paths[1:] else "1 file or link"
    more = ", ..." if paths[NAMED_LEFT_OUT:] else ""
    return f"note: left out {count} with no recording: {', '.join(paths[:NAMED_LEFT_OUT])}{more}"


def _format(name: FormatName, verdicts: bool, to_terminal: bool) -> Format:
    from streamguard.recordings import formats

    if name == FormatName.TABLE:
        colour = to_terminal and not os.environ.get("NO_COLOR")
        return formats.Table(verdicts, colour, unicode=sys.stdout.encoding.lower() == "utf-8")
    if name == FormatName.CSV:
        return formats.Csv()
    return formats.JsonLines() if name == FormatName.JSON else formats.AudacityLabels()
