import json
import os
import shutil
import subprocess
import sys
from ctypes.util import find_library
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
import torch

from streamguard.features.blocks import BlockCutter
from streamguard.models.calibration import Calibration
from streamguard.models.network import Inputs
from streamguard.models.store import Header, Model, write_model

ROOT = Path(__file__).parents[1]
GENUINE = ROOT / "examples/genuine.flac"
SYNTHETIC = ROOT / "examples/synthetic.flac"
COMMAND = [sys.executable, "-m", "streamguard"]


def read(path, rate=16_000):
    return soxr.resample(*soundfile.read(path, dtype="float32"), rate)


def packets(samples, seed):
    """`samples` cut at random into packets from empty to over a second long."""
    rng = np.random.default_rng(seed)
    cuts = np.cumsum((10 ** rng.uniform(-0.5, 4.4, 2000)).astype(int))
    return np.split(samples, cuts[cuts < len(samples)])


def run_stream(detector, parts, rate=16_000):
    stream = detector.stream(rate)
    verdicts = [verdict for part in parts for verdict in stream.push(part)]
    return verdicts + stream.finish(), stream.summary


def assert_same_verdicts(actual, expected, tolerance=1e-3):
    assert expected
    assert [(v.start_s, v.end_s, v.label) for v in actual] == [
        (v.start_s, v.end_s, v.label) for v in expected
    ]
    scores = [v.spoof_score for v in expected]
    assert [v.spoof_score for v in actual] == pytest.approx(scores, abs=tolerance)


def command(*arguments, **options):
    """Run streamguard as a user would."""
    options = {"capture_output": True, "text": True, "timeout": 300} | options
    result = subprocess.run([*COMMAND, *map(str, arguments)], **options)
    assert "Traceback" not in str(result.stderr)
    return result


def parse(output, kind=None):
    events = [json.loads(line) for line in output.splitlines()]
    return [event for event in events if kind in (None, event["type"])]


def require(program):
    """The path of a system program. Without it a test is skipped, except in CI."""
    path = shutil.which(program)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return path


def require_library(name):
    if not find_library(name):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"lib{name} is not installed")


def manifest_of(folder, genuine, synthetic):
    lines = ["path,label,repo"]
    for repo in ("kept", "held"):
        for label, clip in (("genuine", genuine), ("spoof", synthetic)):
            soundfile.write(folder / f"{repo}-{label}.wav", clip, 16_000)
            lines.append(f"{repo}-{label}.wav,{label},{repo}")
    (folder / "manifest.csv").write_text("\n".join(lines))
    return folder / "manifest.csv"


def inputs_of(network, samples):
    return Inputs.of(BlockCutter(network.features).push(samples))


def saved(path, settings):
    """A model file with random weights."""
    torch.manual_seed(0)
    network = settings.build()
    replay = (1, 0) if network.abilities.detects_replay else None
    calibration = Calibration(
        slope=1,
        offset=0,
        half_trust_s=0.5,
        spoof_at=2,
        genuine_at=-1,
        stretch_margin=1,
        replay=replay,
    )
    header = Header(network=settings, calibration=calibration, error_rates="")
    write_model(path, Model(header, network))
    return path
