"""The official key files of the ASVspoof challenges, and where their audio lies."""

import os
from dataclasses import dataclass
from pathlib import Path

from streamguard.errors import TrainingError
from streamguard_training.data.tables import Row, bare_rows


@dataclass(frozen=True, slots=True)
class Layout:
    columns: str
    folders: tuple[str, ...] = ()  # patterns, under a folder above the key file
    extension: str = ".flac"


_2021 = ("ASVspoof2021_*_eval*/flac",)
# No two have the same number of columns.
LAYOUTS = {
    len(layout.columns.split()): layout
    for layout in (
        Layout("path label", extension=""),
        Layout(
            "path label speaker phrase environment playback recorder", ("ASVspoof2017_V2_*",), ""
        ),
        Layout("speaker path environment attack label", ("ASVspoof2019_*/flac",)),
        Layout("speaker path codec transmission attack label trim subset", _2021),
        Layout(
            "speaker path compression source attack label trim subset vocoder task team genders "
            "language",
            _2021,
        ),
        Layout(
            "speaker path room microphone distance attack_room attack_microphone playback "
            "attack_distance label trim subset",
            _2021,
        ),
        Layout(
            "speaker path gender codec codec_quality codec_seed attack_tag attack label spare",
            ("flac_*", "flac_*/flac_*"),
        ),
    )
}
KEY_FILES = {
    "train": (
        "ASVspoof2017_V2_train.trn.txt",
        "ASVspoof2019.*.cm.train.trn.txt",
        "ASVspoof5.train.tsv",
    ),
    "eval": (
        "ASVspoof2017_V2_eval.trl.txt",
        "ASVspoof2019.*.cm.eval.trl.txt",
        "ASVspoof5.eval.track_1.tsv",
        "CM/trial_metadata.txt",
    ),
}


def protocol_rows(path: Path, text: str) -> list[tuple[int, Row]]:
    """Only the `eval` subset of ASVspoof 2021, on which results are published."""
    lines = list(bare_rows(text))
    layout = LAYOUTS.get(len(lines[0][1])) if lines else None
    if layout is None:
        raise TrainingError(
            f"{path} has no header with the columns path and label, and is not an ASVspoof key "
            "file; add a header"
        )
    names, rows = layout.columns.split(), []
    for number, cells in lines:
        if len(cells) != len(names):
            raise TrainingError(f"{path}, line {number}: {len(cells)} columns, not {len(names)}")
        row = {name: "" if cell == "-" else cell for name, cell in zip(names, cells, strict=True)}
        if row.get("subset", "eval") == "eval":
            rows.append((number, row))
    folder = _audio_folder(path, layout, rows[0][1]["path"]) if rows else ""
    for _, row in rows:
        row["path"] = folder + row["path"] + layout.extension
    return rows


def find_key_files(folder: Path, part: str) -> list[Path]:
    """Those of the `train` or `eval` part of the corpora in a folder."""
    found: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("flac"))
        texts = [
            Path(parent, name) for name in sorted(names) if name.endswith((".txt", ".tsv", ".csv"))
        ]
        patterns = (*KEY_FILES[part], "release_in_the_wild/meta.csv")
        found += [text for text in texts if any(map(text.absolute().match, patterns))]
    return found


def _audio_folder(key_file: Path, layout: Layout, first_name: str) -> str:
    for above in key_file.absolute().parents[:5]:
        for folder in (found for pattern in layout.folders for found in above.glob(pattern)):
            if (folder / (first_name + layout.extension)).exists():
                return f"{folder.as_posix()}/"
    return ""
