import pytest
from rich.console import Console

from streamguard.cli.display import MEANINGS, LiveDisplay
from streamguard.output.text import REASONS
from streamguard.results import Verdict


def drawn(verdicts, width):
    display, console = LiveDisplay("[red]microphone"), Console(width=width, color_system=None)
    for verdict in verdicts:
        display.result("mic", verdict)
    with console.capture() as captured:
        console.print(display)
    return captured.get().splitlines()


@pytest.mark.parametrize("width", [40, 80])
@pytest.mark.parametrize("reason", [None, *REASONS])
def test_the_whole_reason_for_a_doubt_is_shown(reason, width):
    lines = drawn([Verdict("uncertain", 0.0, 0, 0, 0.5, False, reason=reason)], width)
    words = " ".join(" ".join(lines).replace("│", " ").split())
    assert f"UNCERTAIN {REASONS.get(reason, MEANINGS['uncertain'])} Spoof" in words


@pytest.mark.parametrize("width", [40, 80, 200])
def test_a_long_history_keeps_its_latest_bars_inside_the_frame(width):
    verdicts = [Verdict("genuine", -9.0, 0, 0, n / 2, False) for n in range(1, 200)]
    lines = drawn([*verdicts, Verdict("spoof", 9.0, 0, 96, 100, False)], width)
    assert {len(line) for line in lines} == {min(width, 80)}
    assert "[red]microphone" in lines[0]
    assert lines[-2].split()[-3][-3:] == "▁▁█" and lines[-2].split()[-2] == "1:40.0"
