import json

import numpy as np
import pytest
from matplotlib.image import imread
from sklearn.metrics import det_curve, log_loss

from helpers import ROOT, command
from streamguard.errors import TrainingError
from streamguard_training.data.manifest import read_manifests
from streamguard_training.evaluation.figures import ranked, report
from streamguard_training.evaluation.score_files import read_scored, read_verifier
from streamguard_training.evaluation.scoring import score_clips
from streamguard_training.metrics import Ranking

PUBLISHED = ROOT.parent / "shared/metrics"
SCORES = np.array([-1, 1, 2, 3, -3, -2, 0, 1.5])
GENUINE = np.arange(8) < 4


@pytest.fixture
def keys(tmp_path):
    attacks = ["-"] * 4 + ["A1", "A1", "A2", "A2"]
    rows = (f"S t{n} - {a} {'bonafide' if a == '-' else 'spoof'}\n" for n, a in enumerate(attacks))
    (tmp_path / "keys.txt").write_text("".join(rows))
    return tmp_path / "keys.txt"


def score_file(folder, header="", row="t{} {}\n", scores=SCORES):
    text = header + "".join(row.format(*pair) for pair in enumerate(scores.tolist()))
    (folder / "scores.txt").write_bytes(text.encode())
    return folder / "scores.txt"


def test_the_worked_example():
    figures = Ranking(SCORES, GENUINE).figures()
    del figures["ece"]
    expected = {"eer": 25, "min_dcf": 0.5, "act_dcf": 0.975, "cllr": 0.788453}
    assert figures == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_figures_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    genuine = rng.random(500) < 0.3
    scores = rng.normal(2 * genuine - 1.0, 1.5)
    accepts, misses, _ = det_curve(genuine, scores)
    weights = 1 / np.where(genuine, genuine.sum(), (~genuine).sum())
    bits = log_loss(genuine, 1 / (1 + np.exp(-scores)), sample_weight=weights) / np.log(2)
    figures = Ranking(scores, genuine).figures()
    assert figures["min_dcf"] == pytest.approx((1.9 * misses + accepts).min())
    assert figures["eer"] == pytest.approx(50 * (misses + accepts)[abs(misses - accepts).argmin()])
    assert figures["cllr"] == pytest.approx(bits)


def test_true_likelihood_ratios_are_calibrated_and_their_interval_holds_the_truth():
    genuine = np.arange(20_000) % 4 == 0
    ratios = np.random.default_rng(0).normal(np.where(genuine, 2, -2), 2)
    assert Ranking(ratios, genuine).figures()["ece"] < 0.015
    assert Ranking(ratios + 2, genuine).figures()["ece"] > 0.15
    low, high = Ranking(ratios, genuine).intervals(None, 50)["eer"]
    assert 14.5 < low < 15.87 < high < 17


@pytest.mark.skipif(not PUBLISHED.exists(), reason="the published score files are not distributed")
def test_published_figures_are_reproduced():
    rawgat = read_scored(
        PUBLISHED / "rawgat-st.asvspoof2019-la-eval.txt.gz",
        PUBLISHED / "ASVspoof2019.LA.cm.eval.trl.txt.gz",
    )
    verifier = read_verifier(str(PUBLISHED / "asv.asvspoof2019-la-eval.txt.gz"))
    found = report(rawgat, [], verifier, 0)
    assert round(found["eer"], 4) == 1.0601 and len(found["by"]["system"]) == 13
    assert [round(found[name], 5) for name in ("min_tdcf_2019", "min_dcf")] == [0.03354, 0.02989]
    sls = read_scored(PUBLISHED / "sls.in-the-wild.txt.gz", PUBLISHED / "in-the-wild.keys.csv.gz")
    assert round(report(sls, [], None, 0)["eer"], 4) == 7.4641


def test_a_perfect_detector_leaves_only_the_verifiers_cost():
    figures = Ranking(1.0 * GENUINE, GENUINE).figures(read_verifier("asvspoof5"))
    assert (figures["min_tdcf_2019"], round(figures["min_tdcf"], 4)) == (0, 0.0779)


@pytest.mark.parametrize(
    "header, row, sign",
    [
        ("", "t{} A1 spoof {}\r\n", 1),
        ("filename\tcm-score\n", "t{}\t{}\n", 1),
        ("\ufeffFile;Score\r\n", "C:\\audio\\t{}.flac;{}\r\n", 1),
        ("path,spoof_score\n", "t{}.wav,{}\n\n", -1),
    ],
)
def test_score_files_as_people_save_them(keys, header, row, sign):
    scored = read_scored(score_file(keys.parent, header, row, sign * SCORES), keys)
    assert scored.scores.tolist() == SCORES.tolist()


@pytest.mark.parametrize(
    "row, scores, message",
    [
        ("t{} {}\n", SCORES[:7], "no score for 1 of 8 trials, such as t7"),
        ("t1 {1}\n", SCORES, "lists t1 more than once"),
        ("t{} {}\n", SCORES * np.nan, "line 1: the score 'nan' is not a finite number"),
        ("t{},{}\n", SCORES, "a CSV file needs a header"),
    ],
)
def test_a_wrong_score_file_is_explained(keys, row, scores, message):
    with pytest.raises(TrainingError, match=message):
        read_scored(score_file(keys.parent, "", row, scores), keys)


def test_an_unquoted_decimal_comma_is_not_taken_for_a_whole_number(keys):
    with pytest.raises(TrainingError, match="line 2: more cells than columns"):
        read_scored(score_file(keys.parent, "file,score\n", "t{},1,5\n"), keys)


def test_the_command_reports_each_attack_and_draws(keys, tmp_path):
    words = ["evaluate", "--scores", score_file(tmp_path), "--keys", keys]
    found = json.loads(command(*words, "--json", "--plot", tmp_path / "det.png").stdout)
    assert [found["eer"], *(g["eer"] for g in found["by"]["system"].values())] == [25, 0, 50]
    assert imread(tmp_path / "det.png").std() > 0
    assert "EER %             25.0000" in command(*words).stdout
    assert "exists" in command(*words, "--write-scores", keys).stderr
    assert "no column 'codec'" in command(*words, "--by", "codec").stderr
    assert command(*words[:3]).returncode == 2


def test_a_manifest_is_scored_and_its_score_file_gives_the_same_figures(manifest, tmp_path):
    words = ["--manifest", manifest, "--by", "repo", "--write-scores", tmp_path / "out.tsv"]
    found = json.loads(command("evaluate", *words, "--json").stdout)
    assert (found["eer"], found["spoof_flagged"], found["genuine_cleared"]) == (0, 100, 100)
    assert list(found["by"]["repo"]) == ["held", "kept"]
    assert (tmp_path / "out.tsv").read_text().startswith("filename\tcm-score\nkept-genuine\t")
    assert report(read_scored(tmp_path / "out.tsv", manifest), [], None, 0)["cllr"] == found["cllr"]


def test_five_crops_are_averaged(detector, manifest):
    clip, starts = read_manifests([manifest])[0], np.linspace(0, 1.3, 5)
    scans = [detector.scan(clip.path, start_s=start, end_s=start + 4) for start in starts]
    expected = np.mean([(list(scan), scan.summaries[0].spoof_score)[1] for scan in scans])
    assert score_clips("default", [clip], "cpu", 5, False).scores == pytest.approx([-expected])


def test_the_ranking_counts_accuracy_calibration_and_cost():
    good = {"eer": 5, "min_dcf": 0.1, "cllr": 0.2, "act_dcf": 0.2, "ece": 0.1}
    good |= {"multiply_adds_per_s": 1e8}
    worse = [{"multiply_adds_per_s": 1e9}, {"cllr": 0.9}, {"eer": 40}]
    found = ranked([good | change for change in (*reversed(worse), {})])
    assert [each["composite"] for each in found] == pytest.approx([0.16, 0.21, 0.23, 0.335])
