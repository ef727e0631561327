"""The training corpus, built from an index of files in public repositories."""

import csv
import gzip
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path

from rich.progress import track

from streamguard.errors import TrainingError
from streamguard_training.console import console
from streamguard_training.data.cache import ClipCache
from streamguard_training.data.clones import Clone
from streamguard_training.data.manifest import LABELS, Clip, write_manifest

INDEX = Path(__file__).parent / "corpus-index.tsv.gz"


def build_corpus(index: Path, clones: Path, out: Path, copies: bool = True) -> Path:
    """Write the clips that `out` lacks, and return the path of their manifest.

    A repository that has gone is reported and left out, since the rest is still worth having.
    """
    if copies and not find_spec("ai_edge_litert"):
        raise TrainingError("codec copies need `pip install '.[data]'`; or pass --no-copies")
    (out / "audio").mkdir(parents=True, exist_ok=True)
    clips = []
    for repo, blobs in track(_read_index(index, out).items(), "Unpacking", console=console):
        try:
            for blob, clip in blobs:
                if not clip.path.exists():
                    partial = clip.path.with_suffix(".part")
                    partial.write_bytes(Clone(repo, clones).read(blob))
                    partial.replace(clip.path)
            clips += [clip for _, clip in blobs]
        except TrainingError as error:
            console.print(f"warning: leaving out {len(blobs)} clips: {error}")
    if not clips:
        raise TrainingError("no repository could be read; check your connection or --clones")
    if copies:
        from streamguard_training.data.copies import make_copies

        clips += list(make_copies(clips, ClipCache(out / "cache"), clones, out / "copies"))
    write_manifest(manifest := out / "manifest.csv", clips)
    return manifest


def _read_index(index: Path, out: Path) -> dict[str, list[tuple[str, Clip]]]:
    by_repo = defaultdict(list)
    with gzip.open(index, "rt", encoding="utf-8") as lines:
        for row in csv.DictReader(lines, delimiter="\t"):
            path = out / "audio" / f"{row['blob'][:16]}{row['ext']}"
            clip = Clip(path, LABELS[row["label"]], row["repo"], row["system"], row["speaker"])
            by_repo[clip.repo].append((row["blob"], clip))
    return by_repo
