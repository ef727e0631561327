"""`streamguard explain`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from streamguard.cli import options
from streamguard.output.text import printable


def explain(
    file: Annotated[Path | None, typer.Argument(help="A recording.")] = None,
    manifests: Annotated[
        list[Path] | None, typer.Option("--manifest", help=options.MANIFEST_HELP)
    ] = None,
    by: Annotated[
        str, typer.Option(metavar="COLUMN", help="What groups a manifest's spoofs.")
    ] = "system",
    channel: Annotated[int, typer.Option(min=0)] = 0,
    out: Annotated[
        Path | None,
        typer.Option(help="The picture; the JSON goes beside it.  [default: NAME-explained.png]"),
    ] = None,
    overwrite: options.OverwriteOption = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the JSON, and write files only with --out.")
    ] = False,
    model: Annotated[
        str, typer.Option(help="A name from `streamguard models`, or a file.")
    ] = "mosaic",
    threads: options.ThreadsOption = None,
) -> None:
    """Show what a model attends to, and whether that is what moves its score."""
    options.refuse_wrong_usage((bool(file) == bool(manifests), "give either FILE or --manifest"))
    subject = file or (manifests or [])[0]
    out = out or (None if as_json else Path(f"{subject.stem}-explained.png"))
    options.check_picture(out)
    options.check_outputs([out, out and out.with_suffix(".json")], overwrite)

    from streamguard.models.store import read_model
    from streamguard_training.data.manifest import read_manifests
    from streamguard_training.explanation.explain import Explainer

    options.limit_threads(threads)
    clips = [clip for clip in read_manifests(manifests or (), "eval") if clip.is_speech]
    unknown = clips and by.lower() not in clips[0].columns
    options.refuse_wrong_usage((unknown, f"the manifest has no column {by!r}"))
    explainer = Explainer(read_model(model), channel)
    explanation = explainer.recording(file) if file else explainer.corpus(clips, by.lower())
    if out:
        from streamguard_training.explanation.plots import draw

        out.with_suffix(".json").write_text(json.dumps(explanation, indent=1))
        draw(out, explanation)
    if as_json:
        print(json.dumps(explanation))
    elif out:
        _print_groups(explanation.get("by", {}))
        print(explanation["conclusion"])
        print(printable(f"Wrote {out} and {out.with_suffix('.json')}"))


def _print_groups(groups: dict[str, Any]) -> None:
    if groups:
        print(f"{'GROUP':24} CLIPS  STABILITY  CORRELATION  FAITHFUL")
    for name, group in groups.items():
        stable, agrees = (
            "-" if group[k] is None else f"{group[k]:+.2f}" for k in ("stability", "correlation")
        )
        verdict = {True: "yes", False: "no", None: "-"}[group["faithful"]]
        print(f"{printable(name):24} {group['clips']:5} {stable:>10} {agrees:>12}  {verdict}")
