"""An explanation as a picture."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streamguard.audio.timing import BLOCK_S
from streamguard.output.text import printable
from streamguard_training.explanation.explain import Explanation
from streamguard_training.explanation.faithfulness import FAITHFUL_FROM
from streamguard_training.plotting import picture

MOST_GROUPS = 30
CHANGE = "Change in spoof score"


def draw(path: Path, explanation: Explanation) -> None:
    with picture(path, 11, 7) as figure:
        if "by" in explanation:
            _groups(figure.subplots(), explanation["by"])
        elif "blocks" in explanation:
            _over_time(figure, explanation)
        else:
            _mosaic(figure, explanation)
        subject = explanation.get("source") or f"{explanation['clips']} clips"
        figure.suptitle(
            f"{printable(subject)}, {printable(explanation['model'])}\n{explanation['conclusion']}"
        )


def _mosaic(figure: Figure, explanation: Explanation) -> None:
    (attention, layers), (z_scores, cues) = figure.subplots(2, 2)
    if explanation["attention"]:
        figure.colorbar(attention.imshow(explanation["attention"], aspect="auto", vmin=0))
        attention.set_yticks(range(len(explanation["cues"])), explanation["cues"])
        names = explanation["layers"]
        attention.set_xticks(range(len(names)), names, rotation=30, ha="right")
    attention.set_title("Attention of each cue group to each layer")
    changes = explanation["changes"]
    _bars(layers, changes["layers"], f"{CHANGE} with a layer zeroed")
    _bars(z_scores, explanation["token_z_scores"], "Token z-scores")
    whole = {"the whole branch": changes["handcrafted_branch"]}
    _bars(cues, changes["cues"] | whole, f"{CHANGE} with a cue group zeroed")


def _over_time(figure: Figure, explanation: Explanation) -> None:
    titles = {
        "attention": "Share of its window's attention",
        "change": f"{CHANGE} without the block",
    }
    starts = [block["start_s"] for block in explanation["blocks"]]
    for axes, (key, title) in zip(figure.subplots(2, sharex=True), titles.items(), strict=True):
        values = [block[key] or 0 for block in explanation["blocks"]]
        axes.bar(starts, values, 0.9 * BLOCK_S, align="edge")
        axes.set(title=title, xlabel="Seconds")


def _groups(axes: Axes, groups: Explanation) -> None:
    largest = sorted(groups, key=lambda name: -groups[name]["clips"])[:MOST_GROUPS]
    values = {
        f"{printable(n)} ({groups[n]['clips']})": groups[n]["correlation"] or 0 for n in largest
    }
    _bars(
        axes, values, "Rank correlation of attention with effect; faithful beyond the dotted line"
    )
    axes.axvline(FAITHFUL_FROM, color="grey", linestyle=":")
    axes.set_xlim(-1, 1)


def _bars(axes: Axes, values: Mapping[str, float], title: str) -> None:
    axes.barh(list(values), list(values.values()))
    axes.axvline(0, color="black", linewidth=0.5)
    axes.invert_yaxis()
    axes.set_title(title)
