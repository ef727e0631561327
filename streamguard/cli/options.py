"""Options that several commands share."""

import gc
import math
import os
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamguard.errors import StreamguardError

if TYPE_CHECKING:
    from streamguard.engine.core import Engine

INPUT_FAILED, SPOOF_FOUND = 1, 3  # exit statuses
MODEL_VARIABLE = "STREAMGUARD_MODEL"
STORE_VARIABLE = "STREAMGUARD_STORE"
MANIFEST_HELP = "A CSV file, key file or corpus folder; may be repeated."
PICTURES = (".png", ".svg", ".pdf")


class Compute(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    MPS = "mps"
    CUDA = "cuda"


class FailOn(StrEnum):
    SPOOF = "spoof"


ModelOption = Annotated[
    str,
    typer.Option(
        "--model",
        envvar=MODEL_VARIABLE,
        help="default, a name from `streamguard models`, a file, or several joined by +.",
    ),
]
ComputeOption = Annotated[Compute, typer.Option("--compute", help="Where the network runs.")]
ThreadsOption = Annotated[
    int | None, typer.Option("--threads", min=1, max=1024, metavar="N", help="Most CPU threads.")
]
SpoofAtOption = Annotated[
    float | None,
    typer.Option(
        "--spoof-at", metavar="SCORE", help="Flag from this score.  [default: the model's]"
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Write JSON Lines.")]
OverwriteOption = Annotated[bool, typer.Option("--overwrite", help="Replace existing files.")]
FailOnOption = Annotated[
    FailOn | None, typer.Option("--fail-on", help=f"Exit with {SPOOF_FOUND} if a summary says so.")
]


def default_model() -> str:
    return os.environ.get(MODEL_VARIABLE) or "default"


def refuse_wrong_usage(*checks: tuple[object, str]) -> None:
    """Each check is whether something is wrong, and what to say then."""
    for wrong, message in checks:
        if wrong:
            raise typer.BadParameter(message)


def check_picture(path: Path | None) -> None:
    wrong = path and path.suffix.lower() not in PICTURES
    refuse_wrong_usage((wrong, f"a picture's name must end in {' or '.join(PICTURES)}"))


def check_outputs(
    paths: Iterable[Path | None], overwrite: bool, remedy: str = "--overwrite"
) -> None:
    """Before any work is done."""
    for path in filter(None, paths):
        if not path.parent.is_dir():
            raise StreamguardError(f"cannot write {path}: there is no folder {path.parent}")
        if path.exists() and not overwrite:
            raise StreamguardError(f"{path} exists; choose another name, or pass {remedy}")


def limit_threads(threads: int | None) -> None:
    if threads:
        import torch

        torch.set_num_threads(threads)


def load_detector(
    model: str, compute: Compute, threads: int | None, spoof_at: float | None = None
) -> Engine:
    wrong = spoof_at is not None and not 0 < spoof_at < math.inf
    refuse_wrong_usage((wrong, f"--spoof-at {spoof_at} is not a score above 0; try such as 3"))

    from streamguard.engine.core import Engine
    from streamguard.models.store import read_model

    limit_threads(threads)
    detector = Engine(read_model(model), compute.value, spoof_at)
    gc.freeze()  # or each full collection would hold up the verdicts, and the exit
    return detector
