import gzip
import subprocess

import pytest
import soundfile

from helpers import GENUINE
from streamguard_training.data.corpus import build_corpus
from streamguard_training.data.manifest import read_manifests


def test_the_corpus_is_cloned_and_unpacked(tmp_path, monkeypatch, capsys):
    origin = tmp_path / "hub/owner/clips.git"
    subprocess.run(["git", "init", "--quiet", "--bare", origin], check=True)
    blob = subprocess.check_output(["git", "-C", origin, "hash-object", "-w", GENUINE], text=True)
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{tmp_path}/hub/.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "https://github.com/")
    rows = ["repo blob ext label system speaker cut"]
    rows += [f"owner/clips {blob.strip()} .flac bonafide - s1 {cut}" for cut in ("", "0:1:2.5")]
    rows.append(f"owner/gone {'0' * 40} .wav spoof - - ")
    (tmp_path / "index.gz").write_bytes(gzip.compress("\n".join(rows).replace(" ", "\t").encode()))
    manifest = build_corpus(tmp_path / "index.gz", tmp_path / "clones", tmp_path / "out", False)
    clip, part = read_manifests([manifest])
    assert (clip.label, clip.repo, clip.speaker) == ("genuine", "owner/clips", "s1")
    assert clip.path.read_bytes() == GENUINE.read_bytes()
    whole, rate = soundfile.read(GENUINE)
    assert soundfile.read(part.path)[0] == pytest.approx(whole[rate : rate * 5 // 2], abs=1e-4)
    assert "cannot clone owner/gone" in capsys.readouterr().err
