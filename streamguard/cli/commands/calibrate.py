"""`streamguard calibrate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamguard.cli import options
from streamguard.cli.options import Compute
from streamguard.errors import AudioError

if TYPE_CHECKING:
    from streamguard_training.data.manifest import Clip


def calibrate(
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    manifests: Annotated[
        list[Path] | None, typer.Option("--manifest", help=options.MANIFEST_HELP)
    ] = None,
    genuine: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="A recording or folder of real voices; may be repeated."),
    ] = None,
    channel: Annotated[
        int | None,
        typer.Option(
            min=0, metavar="N", help="The caller's channel, in recordings that have two legs."
        ),
    ] = None,
    store: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="Use the calls reviewed in `serve`'s store: a URL, or default."
        ),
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
    """Fit a model's scores and thresholds to your own audio or reviewed calls."""
    options.refuse_wrong_usage(
        (not (manifests or genuine or store), "give --manifest or --genuine, or --store"),
        (store and (manifests or genuine), "give --store or recordings, not both"),
    )
    options.check_outputs([out], overwrite)
    options.limit_threads(threads)
    if store:
        from streamguard_training.calibration.reviewed import calibrate_from_reviews

        header = calibrate_from_reviews(model, store, false_alarms / 100, out)
    else:
        from streamguard_training.calibration.recalibrate import recalibrate

        clips = _clips(manifests or [], genuine or [], channel)
        header = recalibrate(model, clips, false_alarms / 100, out, compute.value)
    print(f"{header.calibration.thresholds()}. {header.error_rates}")


def _clips(manifests: list[Path], genuine: list[str], channel: int | None) -> list[Clip]:
    from streamguard.audio.folders import find_all
    from streamguard_training.data.manifest import Clip, read_manifests

    sources, problems = find_all(genuine)
    if problems:
        raise AudioError(next(iter(problems.values())))
    return read_manifests(manifests, channel=channel) + [
        Clip(Path(name), "genuine", channel=channel) for name in sources
    ]
