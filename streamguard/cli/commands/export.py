"""`streamguard export`."""

from pathlib import Path
from typing import Annotated

import typer

from streamguard.cli import options


def export(
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="A new folder for the audio.")],
    store: Annotated[
        str, typer.Option(metavar="URL", envvar=options.STORE_VARIABLE, help="As given to `serve`.")
    ] = "default",
) -> None:
    """Write the audio kept from reviewed calls, with a manifest for fine-tuning."""
    options.check_outputs([out], overwrite=True)
    options.refuse_wrong_usage((out.exists(), f"{out} exists; name a new folder"))

    from streamguard_training.calibration.kept_audio import MANIFEST, export_kept_audio

    labels = [clip.label for clip in export_kept_audio(store, out)]
    print(f"{out / MANIFEST}: {labels.count('genuine')} genuine, {labels.count('spoof')} spoof")
