"""Score, key and verifier files, as the ASVspoof challenges and published systems write them."""

import csv
import math
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamguard.audio.folders import EXTENSIONS
from streamguard.errors import TrainingError
from streamguard_training.data.manifest import NEEDED, read_labels
from streamguard_training.data.tables import Row, bare_rows, headed_rows, read_text
from streamguard_training.metrics import ASVSPOOF5_VERIFIER, Verifier

SCORE_COLUMNS = {"path": NEEDED["path"], "score": ("spoof_score", "cm-score", "cm score", "score")}
VERIFIER_KEYS = ("target", "nontarget", "spoof")


@dataclass(frozen=True, slots=True)
class Scored:
    """One system's trials. Higher scores mean genuine."""

    name: str
    rows: list[Row]
    scores: np.ndarray
    notes: dict[str, float]

    @property
    def genuine(self) -> np.ndarray:
        return np.array([row["label"] == "genuine" for row in self.rows], bool)


def read_scored(score_file: Path, key_file: Path) -> Scored:
    """Every key needs a score. Scores with no key, such as another subset's, are left out."""
    rows = [row for row in read_labels(key_file) if row["label"] in ("genuine", "spoof")]
    paths, scores = _read_scores(score_file)
    key_paths = [row["path"] for row in rows]
    folders = any(len(set(trial_names(each, False))) < len(each) for each in (paths, key_paths))
    wanted, given = (trial_names(each, folders) for each in (key_paths, paths))
    for file, names in ((key_file, wanted), (score_file, given)):
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise TrainingError(f"{file} lists {repeated[0]} more than once; keep one line")
    by_name = dict(zip(given, scores, strict=True))
    if missing := [name for name in wanted if name not in by_name]:
        raise TrainingError(
            f"{score_file} has no score for {len(missing)} of {len(wanted)} trials, such as "
            f"{missing[0]}; check that it belongs with {key_file}"
        )
    notes = {"scores_without_key": float(len(given) - len(wanted))}
    return Scored(str(score_file), rows, np.array([by_name[name] for name in wanted]), notes)


def write_scores(path: Path, scored: Scored) -> None:
    """In the format of ASVspoof 5's track 1."""
    paths = [row["path"] for row in scored.rows]
    names = trial_names(paths, len(set(trial_names(paths, False))) < len(paths))
    # A spreadsheet would run a name that starts like a formula.
    names = [f"./{name}" if name.startswith(("=", "+", "-", "@")) else name for name in names]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerows(
            [("filename", "cm-score"), *zip(names, scored.scores.tolist(), strict=True)]
        )


def read_verifier(name: str) -> Verifier:
    if name == "asvspoof5":
        return ASVSPOOF5_VERIFIER
    path = Path(name)
    scores: dict[str, list[float]] = {key: [] for key in VERIFIER_KEYS}
    for line, cells in bare_rows(read_text(path)):
        if len(cells) < 2 or cells[-2] not in scores:
            raise TrainingError(f"{path}, line {line}: expected {' or '.join(scores)}, and a score")
        scores[cells[-2]].append(_number(path, line, cells[-1]))
    if absent := [key for key, values in scores.items() if not values]:
        raise TrainingError(f"{path} has no {absent[0]} trial, which t-DCF needs")
    verifier = Verifier.of(*map(np.array, scores.values()))
    if not verifier.spoofs_accepted:
        raise TrainingError(f"the verifier of {path} accepts no spoof, so t-DCF is undefined")
    return verifier


def trial_names(paths: Sequence[str], with_folders: bool) -> list[str]:
    names = []
    for path in paths:
        name = unicodedata.normalize("NFC", path).replace("\\", "/").removeprefix("./")
        stem, dot, extension = (name if with_folders else name.rpartition("/")[2]).rpartition(".")
        names.append(stem if dot + extension.lower() in EXTENSIONS else stem + dot + extension)
    return names


def _read_scores(path: Path) -> tuple[list[str], list[float]]:
    text = read_text(path)
    if (rows := headed_rows(path, text, SCORE_COLUMNS, exact=True)) is not None:
        sign = -1 if rows and "spoof_score" in rows[0][1] else 1
        return [row["path"] for _, row in rows], [
            sign * _number(path, n, r["score"]) for n, r in rows
        ]
    lines = list(bare_rows(text))
    if short := [line for line, cells in lines if len(cells) < 2]:
        raise TrainingError(
            f"{path}, line {short[0]}: expected a name, a space and a score; a CSV file needs a "
            "header with filename and score"
        )
    return [cells[0] for _, cells in lines], [_number(path, n, cells[-1]) for n, cells in lines]


def _number(path: Path, line: int, text: str) -> float:
    """Nobody groups a score's digits, so a comma is a decimal one."""
    try:
        number = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise TrainingError(f"{path}, line {line}: the score {text!r} is not a finite number")
    return number
