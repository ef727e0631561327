"""The training corpus, built from an index of files in public repositories."""

import csv
import gzip
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from rich.progress import track

from streamguard.errors import TrainingError
from streamguard_training.console import console
from streamguard_training.data.cache import ClipCache, decode_channel, write_flac
from streamguard_training.data.clones import Clone
from streamguard_training.data.manifest import LABELS, Clip, write_manifest
from streamguard_training.runtimes import data_extra

INDEX = Path(__file__).parent / "corpus-index.tsv.gz"


@dataclass(frozen=True, slots=True)
class Entry:
    clip: Clip
    blob: str
    suffix: str
    cut: str  # CHANNEL:START_S:END_S, if the clip is only that part of the file


def build_corpus(index: Path, clones: Path, out: Path, copies: bool = True) -> Path:
    """Write the clips that `out` lacks, and return the path of their manifest.

    A repository that has gone is reported and left out, since the rest is still worth having.
    """
    if copies:
        data_extra("ai_edge_litert")  # now, not after the downloads
    (out / "audio").mkdir(parents=True, exist_ok=True)
    clips = []
    for repo, entries in track(_read_index(index, out).items(), "Unpacking", console=console):
        try:
            if missing := [entry for entry in entries if not entry.clip.path.exists()]:
                contents = Clone(repo, clones).read_all([entry.blob for entry in missing])
                for entry, content in zip(missing, contents, strict=True):
                    _unpack(entry, content)
            clips += [entry.clip for entry in entries]
        except TrainingError as error:
            console.print(f"warning: leaving out {len(entries)} clips: {error}")
    if not clips:
        raise TrainingError("no repository could be read; check your connection or --clones")
    if copies:
        from streamguard_training.data.copies import make_copies, make_readings

        clips += list(make_copies(clips, ClipCache(out / "cache"), clones, out / "copies"))
        clips += make_readings(clones, out / "copies")
    write_manifest(manifest := out / "manifest.csv", clips)
    return manifest


def _unpack(entry: Entry, content: bytes) -> None:
    whole = entry.clip.path.with_suffix(f".part{entry.suffix}")
    whole.write_bytes(content)
    if not entry.cut:
        whole.replace(entry.clip.path)
        return
    channel, start_s, end_s = map(float, entry.cut.split(":"))
    samples, rate = decode_channel(whole, int(channel))
    write_flac(entry.clip.path, samples[round(start_s * rate) : round(end_s * rate)], rate)
    whole.unlink()


def _read_index(index: Path, out: Path) -> dict[str, list[Entry]]:
    by_repo = defaultdict(list)
    with gzip.open(index, "rt", encoding="utf-8") as lines:
        for row in csv.DictReader(lines, delimiter="\t"):
            blob, suffix, cut = row["blob"], row["ext"], row.get("cut", "")
            ending = f"-{cut.replace(':', '-')}.flac" if cut else suffix
            path = out / "audio" / f"{blob[:16]}{ending}"
            clip = Clip(path, LABELS[row["label"]], row["repo"], row["system"], row["speaker"])
            by_repo[clip.repo].append(Entry(clip, blob, suffix, cut))
    return by_repo
