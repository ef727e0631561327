"""Options that several commands share."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from streamguard.detector import Detector

INPUT_FAILED, SPOOF_FOUND = 1, 3  # exit statuses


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
        envvar="STREAMGUARD_MODEL",
        help="default, a name from `streamguard models`, or a file.",
    ),
]
ComputeOption = Annotated[Compute, typer.Option("--compute", help="Where the network runs.")]
ThreadsOption = Annotated[
    int | None, typer.Option("--threads", min=1, max=1024, metavar="N", help="Most CPU threads.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Write JSON Lines.")]
FailOnOption = Annotated[
    FailOn | None, typer.Option("--fail-on", help=f"Exit with {SPOOF_FOUND} if a summary says so.")
]


def limit_threads(threads: int | None) -> None:
    if threads:
        import torch

        torch.set_num_threads(threads)


def load_detector(model: str, compute: Compute, threads: int | None) -> "Detector":
    from streamguard.detector import load

    limit_threads(threads)
    return load(model, compute.value)
