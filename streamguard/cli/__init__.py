"""The command line. Commands import torch only when they run, so that --help is quick."""

import gc
import os
import sys
from typing import Annotated

import typer

from streamguard.cli.commands import (
    calibrate,
    evaluate,
    explain,
    export,
    listen,
    models,
    scan,
    serve,
    train,
)
from streamguard.cli.output import complain
from streamguard.errors import StreamguardError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    listen.listen,
    scan.scan,
    serve.serve,
    listen.devices,
    models.models,
    evaluate.evaluate,
    explain.explain,
    calibrate.calibrate,
    export.export,
    train.train,
    train.data,
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"streamguard {version('streamguard')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Detect fake voices, live or in recordings."""


def main() -> None:
    # NumPy's own thread pool has no work here, but would spin beside torch's.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing torch makes many objects and no garbage.
    gc.set_threshold(100_000)
    try:
        app(prog_name="streamguard")
    except (StreamguardError, OSError) as error:
        complain(f"error: {error}")
        sys.exit(1)
