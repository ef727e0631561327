"""`streamguard calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from streamguard.cli import options
from streamguard.cli.options import Compute
from streamguard.errors import AudioError


def calibrate(
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    manifests: Annotated[
        list[Path] | None, typer.Option("--manifest", help=options.MANIFEST_HELP)
    ] = None,
    genuine: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="A recording or folder of real voices; may be repeated."),
    ] = None,
    false_alarms: Annotated[
        float,
        typer.Option(
            min=0.001, max=50, metavar="PERCENT", help="Of genuine recordings that may be flagged."
        ),
    ] = 2,
    overwrite: options.OverwriteOption = False,
    model: options.ModelOption = "default",
    compute: options.ComputeOption = Compute.AUTO,
    threads: options.ThreadsOption = None,
) -> None:
    """Fit a model's scores and thresholds to your own audio."""
    options.refuse_wrong_usage((not manifests and not genuine, "give --manifest or --genuine"))
    options.check_outputs([out], overwrite)

    from streamguard.audio.folders import find_all
    from streamguard_training.calibration.recalibrate import recalibrate
    from streamguard_training.data.manifest import Clip, read_manifests

    options.limit_threads(threads)
    sources, problems = find_all(genuine or ())
    if problems:
        raise AudioError(next(iter(problems.values())))
    clips = read_manifests(manifests or ()) + [Clip(Path(name), "genuine") for name in sources]
    header = recalibrate(model, clips, false_alarms / 100, out, compute.value)
    print(f"{header.calibration.thresholds()}. {header.error_rates}")
