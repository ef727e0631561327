"""CSV lists of labelled clips."""

import csv
import io
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from streamguard.errors import TrainingError

SPELLINGS = {
    "genuine": ("genuine", "bonafide", "bona-fide", "bona fide", "real", "human"),
    "spoof": ("spoof", "fake", "synthetic"),
    "noise": ("noise",),
    "music": ("music",),
    "rir": ("rir",),
}
LABELS = {spelling: label for label, spellings in SPELLINGS.items() for spelling in spellings}
COLUMNS = ("path", "label", "repo", "system", "speaker")


@dataclass(frozen=True, slots=True)
class Clip:
    path: Path
    label: str
    repo: str = ""  # where the clip comes from
    system: str = ""  # what generated it
    speaker: str = ""

    @property
    def is_speech(self) -> bool:
        return self.label in ("genuine", "spoof")


def read_manifests(manifests: Iterable[Path]) -> list[Clip]:
    """Every clip that the manifests list, once all of them are known to exist."""
    clips = [clip for manifest in manifests for clip in _read(manifest)]
    if missing := [clip.path for clip in clips if not clip.path.is_file()]:
        raise TrainingError(
            f"{len(missing)} of {len(clips)} clips are missing, such as {missing[0]}; "
            "paths are relative to their manifest"
        )
    return clips


def write_manifest(manifest: Path, clips: Iterable[Clip]) -> None:
    with manifest.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for clip in clips:
            path = clip.path.relative_to(manifest.parent).as_posix()
            writer.writerow([path, clip.label, clip.repo, clip.system, clip.speaker])


def _read(manifest: Path) -> Iterable[Clip]:
    try:
        text = manifest.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise TrainingError(f"{manifest}: {error.strerror}; give the path of a CSV file") from error
    except UnicodeError as error:
        raise TrainingError(f"{manifest} is not UTF-8 text; save it as CSV UTF-8") from error
    for line, row in _rows(manifest, text):
        if row["label"].lower() not in LABELS:
            raise TrainingError(
                f"{manifest}, line {line}: unknown label {row['label']!r}; use genuine or spoof"
            )
        path = manifest.parent / PureWindowsPath(row["path"]).as_posix()
        # macOS writes accents as separate marks, which other systems take for another name.
        path = path if path.exists() else Path(unicodedata.normalize("NFC", str(path)))
        yield Clip(path, LABELS[row["label"].lower()], row["repo"], row["system"], row["speaker"])


def _rows(manifest: Path, text: str) -> Iterable[tuple[int, dict[str, str]]]:
    """The rows under the first line that names the columns, with their line numbers."""
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            headers = ([cell.strip().lower() for cell in cells] for cells in reader)
            header = next((names for names in headers if {"path", "label"} <= set(names)), None)
            if header is None:
                continue
            for cells in reader:
                row = dict(zip(header, map(str.strip, cells), strict=False))
                if any(row.values()):
                    yield reader.line_num, {column: row.get(column, "") for column in COLUMNS}
        except csv.Error as error:
            raise TrainingError(f"{manifest}, line {reader.line_num}: {error}") from error
        return
    raise TrainingError(f"{manifest} has no header with the columns path and label; add one")
