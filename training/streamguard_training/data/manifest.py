"""Labelled clips, from a CSV manifest, an ASVspoof key file or a folder."""

import csv
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from streamguard.audio.folders import find_all
from streamguard.errors import TrainingError
from streamguard.recordings.channels import Selection
from streamguard_training.data.protocols import find_key_files, protocol_rows
from streamguard_training.data.tables import Row, headed_rows, read_text

SPELLINGS = {
    "genuine": ("genuine", "bonafide", "bona-fide", "bona fide", "bona_fide", "real", "human"),
    "spoof": ("spoof", "fake", "synthetic"),
    "noise": ("noise",),
    "music": ("music",),
    "rir": ("rir",),
    "suppressor": ("suppressor",),
}
LABELS = {spelling: label for label, spellings in SPELLINGS.items() for spelling in spellings}
# A spreadsheet or data frame writes 1.0 for 1.
CHANNELS = {"left": 0, "right": 1} | {f"{n}{tail}": n for n in range(64) for tail in ("", ".0")}
COLUMNS = ("path", "label", "repo", "system", "speaker")
NEEDED = {
    "path": ("path", "file", "filename", "file_name", "file name"),
    "label": ("label", "cm-label"),
}


@dataclass(frozen=True, slots=True)
class Clip:
    path: Path
    label: str
    repo: str = ""  # where the clip comes from
    system: str = ""  # what generated it
    speaker: str = ""
    columns: Row = field(default_factory=dict, compare=False)  # its whole row
    channel: int | None = None  # the one that the label is about, if not all

    @property
    def is_speech(self) -> bool:
        return self.label in ("genuine", "spoof")

    @property
    def selection(self) -> Selection:
        return Selection(() if self.channel is None else (self.channel,))

    @property
    def is_audio(self) -> bool:
        """A noise suppressor's model file is not."""
        return self.label != "suppressor"

    @property
    def replayed(self) -> bool:
        """As the key files of ASVspoof's replay corpora say it."""
        row = self.columns
        physical = row.get("playback") or (row.get("environment") and row.get("attack"))
        return self.label == "spoof" and bool(physical)


def read_manifests(
    manifests: Iterable[Path], part: str = "train", channel: int | None = None
) -> list[Clip]:
    """Every clip that the manifests list, once all of them are known to exist. `channel` is for
    those that name none."""
    listed = (clip for manifest in manifests for clip in _clips(manifest, part))
    clips = [replace(c, channel=channel) if c.channel is None else c for c in listed]
    if missing := [clip.path for clip in clips if not clip.path.is_file()]:
        raise TrainingError(
            f"{len(missing)} of {len(clips)} clips are missing, such as {missing[0]}; "
            "paths are relative to their manifest"
        )
    return clips


def read_labels(file: Path) -> list[Row]:
    """The rows of a manifest or key file, with `path`, `label` and `system` made uniform."""
    text = read_text(file)
    rows = headed_rows(file, text, NEEDED)
    rows = protocol_rows(file, text) if rows is None else rows
    for line, row in rows:
        if row["label"].lower() not in LABELS:
            raise TrainingError(
                f"{file}, line {line}: unknown label {row['label']!r}; use genuine or spoof"
            )
        row["label"], row["path"] = LABELS[row["label"].lower()], row["path"].replace("\\", "/")
        if (channel := row.get("channel", "").lower()) and channel not in CHANNELS:
            raise TrainingError(
                f"{file}, line {line}: unknown channel {row['channel']!r}; use left, right or a "
                "number from 0, or rename a column that means something else"
            )
        row["system"] = row.get("system") or row.get("attack") or row.get("playback", "")
    return [row for _, row in rows]


def write_manifest(manifest: Path, clips: Iterable[Clip]) -> None:
    with manifest.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for clip in clips:
            path = clip.path.relative_to(manifest.parent).as_posix()
            writer.writerow([path, clip.label, clip.repo, clip.system, clip.speaker])


def _clips(manifest: Path, part: str) -> Iterator[Clip]:
    if manifest.is_dir():
        yield from _in_folder(manifest, part)
        return
    for row in read_labels(manifest):
        path = manifest.parent / row["path"]
        # macOS writes accents as separate marks, which other systems take for another name.
        path = path if path.exists() else Path(unicodedata.normalize("NFC", str(path)))
        repo, speaker = row.get("repo", ""), row.get("speaker", "")
        channel = CHANNELS.get(row.get("channel", "").lower())
        yield Clip(path, row["label"], repo, row["system"], speaker, row, channel)


def _in_folder(folder: Path, part: str) -> Iterator[Clip]:
    labelled = [child for child in sorted(folder.iterdir()) if child.name.lower() in LABELS]
    for child in labelled:
        sources, problems = find_all([str(child)])
        if problems:
            raise TrainingError(next(iter(problems.values())))
        for path in map(Path, sources):
            # A folder within holds one speaker, or one generator.
            group = "" if path.parent == child else path.relative_to(child).parts[0]
            label = LABELS[child.name.lower()]
            row = {"label": label, "system": group if label == "spoof" else "", "speaker": group}
            yield Clip(path, label, "", row["system"], group, row)
    if labelled:
        return
    listed = [folder / "manifest.csv"] if (folder / "manifest.csv").exists() else []
    if not (files := listed or find_key_files(folder, part)):
        raise TrainingError(
            f"{folder} has no genuine/ or spoof/ folder, no manifest.csv, and no key file for the "
            f"{part} part of ASVspoof or In-the-Wild; name a manifest or key file"
        )
    for file in files:
        yield from _clips(file, part)
