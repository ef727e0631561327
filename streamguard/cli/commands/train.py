"""`streamguard train` and `streamguard data`."""

from pathlib import Path
from typing import Annotated

import typer

from streamguard.cli import options
from streamguard.cli.options import Compute


def train(
    recipe: Annotated[
        str,
        typer.Argument(help="A shipped recipe, such as finetune; a YAML file; or a checkpoint."),
    ],
    manifests: Annotated[list[Path], typer.Option("--manifest", help=options.MANIFEST_HELP)],
    out: Annotated[Path, typer.Option(help="Folder for the run; a run already there resumes.")],
    start_from: Annotated[
        str | None, typer.Option("--from", metavar="MODEL", help="Begin with this model's weights.")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change the recipe; may be repeated."),
    ] = None,
    cache: Annotated[
        Path | None, typer.Option(help="Folder for decoded clips.  [default: OUT/cache]")
    ] = None,
    workers: Annotated[int, typer.Option(min=0, help="Processes that simulate calls.")] = 0,
    compute: options.ComputeOption = Compute.AUTO,
    threads: options.ThreadsOption = None,
) -> None:
    """Train and calibrate a model from a recipe."""
    from streamguard_training import run
    from streamguard_training.fit.recipe import read_recipe

    options.limit_threads(threads)
    settings = read_recipe(recipe, overrides or (), start_from)
    print(run.train(settings, manifests, out, cache, compute.value, workers))


def data(
    out: Annotated[Path, typer.Argument(help="Folder for the corpus; a build there resumes.")],
    clones: Annotated[
        Path | None,
        typer.Option(
            help="Where git clones named owner+name are, or will go.  [default: OUT/clones]"
        ),
    ] = None,
    copies: Annotated[
        bool, typer.Option(help="Add generated fakes: copies of genuine clips, and readings.")
    ] = True,
) -> None:
    """Build the corpus that the shipped models were trained on."""
    from streamguard_training.data.corpus import INDEX, build_corpus

    print(build_corpus(INDEX, clones or out / "clones", out, copies))
