"""`streamguard evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from streamguard.cli import options
from streamguard.cli.options import Compute
from streamguard.cli.output import complain


def evaluate(
    manifests: Annotated[
        list[Path] | None, typer.Option("--manifest", help=options.MANIFEST_HELP)
    ] = None,
    models: Annotated[
        list[str] | None,
        typer.Option("--model", help="To score the manifest with; repeat it to rank several."),
    ] = None,
    scores: Annotated[
        list[Path] | None,
        typer.Option(help="A score file, higher for genuine speech; repeat it to rank several."),
    ] = None,
    keys: Annotated[Path | None, typer.Option(help="The labels for --scores.")] = None,
    asv: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A verifier's scores, or asvspoof5, for min t-DCF."),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Group by this, not by attack; may be repeated."),
    ] = None,
    crops: Annotated[
        int, typer.Option(min=0, max=100, help="Average this many 4 s crops; 0 for the whole clip.")
    ] = 0,
    channel: Annotated[
        int | None, typer.Option(min=0, help="Score only this one, where a manifest names none.")
    ] = None,
    replay: Annotated[bool, typer.Option("--replay", help="Judge by replay_score.")] = False,
    resamples: Annotated[
        int, typer.Option(min=0, max=100_000, help="For the 95 % intervals; 0 for none.")
    ] = 200,
    plot: Annotated[Path | None, typer.Option(help="Draw DET and calibration plots.")] = None,
    write_scores: Annotated[
        Path | None, typer.Option(help="Write a score file in ASVspoof 5's format.")
    ] = None,
    overwrite: options.OverwriteOption = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    compute: options.ComputeOption = Compute.AUTO,
    threads: options.ThreadsOption = None,
) -> None:
    """Measure models on labelled clips, or score files against their keys."""
    options.refuse_wrong_usage(
        (bool(manifests) == bool(scores), "give either --manifest, or --scores and --keys"),
        (bool(scores) != bool(keys), "--scores and --keys go together"),
        (scores and (models or crops or replay), "--model, --crops and --replay need --manifest"),
        (write_scores and len(models or scores or ()) > 1, "--write-scores is for one model"),
    )
    options.check_picture(plot)
    options.check_outputs([plot, write_scores], overwrite)

    from streamguard_training.evaluation import figures, score_files, table

    columns = [column.strip().lower() for column in by or ()]
    verifier = score_files.read_verifier(asv) if asv else None
    if scores and keys:
        systems = [score_files.read_scored(file, keys) for file in scores]
    else:
        from streamguard_training.data.manifest import read_manifests
        from streamguard_training.evaluation.scoring import score_clips

        options.limit_threads(threads)
        listed = read_manifests(manifests or (), "eval", channel)
        clips = [clip for clip in listed if clip.is_speech]
        figures.check_trials([clip.columns for clip in clips], columns)
        names = models or [options.default_model()]
        systems = [score_clips(name, clips, compute.value, crops, replay) for name in names]
    if write_scores:
        score_files.write_scores(write_scores, systems[0])
    reports = figures.ranked([figures.report(s, columns, verifier, resamples) for s in systems])
    if scores and any(report["eer"] > 50 for report in reports):
        complain("warning: worse than chance; score files must be higher for genuine speech")
    whole = reports[0] | ({"ranking": reports} if len(reports) > 1 else {})
    print(json.dumps(whole) if as_json else "\n".join(table.lines(reports)).rstrip())
    if plot:
        from streamguard_training.evaluation.plots import draw

        draw(plot, systems)
