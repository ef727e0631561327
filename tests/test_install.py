"""Installs that lack something. .ci/wheel tries a whole one."""

import os
import shutil
import subprocess
import sys

import pytest

import streamguard
from helpers import ROOT

LOG_MEL = """
import numpy, streamguard_kernels as kernels
mel = kernels.log_mel(kernels.Framing(512, 320, 160), 8)
print(kernels.__file__, kernels.Extractor(mel).push(numpy.ones(1600))[0].shape)
"""


def test_the_kernels_run_with_nowhere_to_cache(tmp_path):
    package = tmp_path / "streamguard_kernels"
    shutil.copytree(
        ROOT / "kernels/streamguard_kernels", package, ignore=shutil.ignore_patterns("__pycache__")
    )
    # Files where the folders would go, since permissions do not bind root.
    for module in package.rglob("__init__.py"):
        (module.parent / "__pycache__").touch()
    home = str(package / "__pycache__")
    variables = os.environ | {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""}
    printed = subprocess.check_output([sys.executable, "-c", LOG_MEL], cwd=tmp_path, env=variables)
    assert printed.decode() == f"{package / '__init__.py'} (10, 8)\n"


def test_only_mosaic_needs_praat(monkeypatch):
    monkeypatch.setitem(sys.modules, "parselmouth", None)
    streamguard.load("spaarsist", "cpu")
    with pytest.raises(streamguard.ModelError, match="pip install praat-parselmouth"):
        streamguard.load("mosaic", "cpu")
