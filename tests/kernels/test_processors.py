"""Kernels take as many lanes as the processor has, which must not show in a result."""

import os

import pytest

from helpers import SYNTHETIC, command, parse


def test_the_plainest_processor_gives_the_same_summary(detector, tmp_path):
    plain = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    (summary,) = parse(command("scan", SYNTHETIC, "--json", env=plain).stdout, "summary")
    list(scan := detector.scan(SYNTHETIC))
    assert summary["speech_s"] == pytest.approx(scan.summaries[0].speech_s, abs=0.01)
    assert summary["spoof_score"] == pytest.approx(scan.summaries[0].spoof_score, abs=0.05)
