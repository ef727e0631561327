import pytest

from streamguard.errors import TrainingError
from streamguard_training.data.manifest import Clip, read_manifests
from streamguard_training.fit.batches.targets import UNKNOWN, recorded_playback

# The key file, its text, and the audio of its genuine and its spoofed row.
LAYOUTS = {
    "2017": (
        "protocol_V2/ASVspoof2017_V2_eval.trl.txt",
        "E_1.wav genuine M1 S06 - - -\nE_2.wav spoof M1 S04 E05 P01 R01\n",
        "ASVspoof2017_V2_eval/E_{}.wav",
    ),
    "2019 LA": (
        "LA/ASVspoof2019_LA_cm_protocols/ASVspoof2019.LA.cm.eval.trl.txt",
        "LA_0069 LA_E_1 - - bonafide\nLA_0069 LA_E_2 - A07 spoof\n",
        "LA/ASVspoof2019_LA_eval/flac/LA_E_{}.flac",
    ),
    "2019 PA": (
        "PA/ASVspoof2019_PA_cm_protocols/ASVspoof2019.PA.cm.eval.trl.txt",
        "PA_0079 PA_E_1 aaa - bonafide\nPA_0079 PA_E_2 aaa AC spoof\n",
        "PA/ASVspoof2019_PA_eval/flac/PA_E_{}.flac",
    ),
    "2021 LA": (
        "keys/LA/CM/trial_metadata.txt",
        "S LA_E_1 alaw ita_tx bonafide bonafide notrim eval\n"
        "S LA_E_2 alaw ita_tx A07 spoof notrim eval\nS LA_E_3 gsm - A07 spoof notrim progress\n",
        "ASVspoof2021_LA_eval/flac/LA_E_{}.flac",
    ),
    "2021 DF": (
        "keys/DF/CM/trial_metadata.txt",
        "S DF_E_1 nocodec vcc2020 - bonafide notrim eval bonafide - - - -\n"
        "S DF_E_2 low_mp3 asvspoof A14 spoof notrim eval traditional_vocoder - - - -\n",
        "ASVspoof2021_DF_eval/flac/DF_E_{}.flac",
    ),
    "2021 PA": (
        "keys/PA/CM/trial_metadata.txt",
        "S PA_E_1 R1 M1 D1 - - - - bonafide notrim eval\n"
        "S PA_E_2 R1 M1 d1 r1 m1 s2 c2 spoof notrim eval\n",
        "ASVspoof2021_PA_eval/flac/PA_E_{}.flac",
    ),
    "5": (
        "ASVspoof5.eval.track_1.tsv",
        "E_4 E_1 F - - - - bonafide bonafide -\nE_4 E_2 F - - - AC1 A14 spoof -\n",
        "flac_E_eval/flac_E_eval/E_{}.flac",
    ),
    "In-the-Wild": (
        "release_in_the_wild/meta.csv",
        "file,speaker,label\n1.wav,First Speaker,bona-fide\n2.wav,First Speaker,spoof\n",
        "release_in_the_wild/{}.wav",
    ),
}


def touch(*paths):
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


@pytest.mark.parametrize("name", LAYOUTS)
def test_official_layouts_are_read_as_downloaded(tmp_path, name):
    keys, text, audio = LAYOUTS[name]
    touch(tmp_path / keys, *(paths := [tmp_path / audio.format(number) for number in (1, 2)]))
    (tmp_path / keys).write_text(text)
    for given in (tmp_path, tmp_path / keys):
        clips = read_manifests([given], "eval")
        assert [(c.path, c.label) for c in clips] == [(paths[0], "genuine"), (paths[1], "spoof")]
    grade = {"2017": 1, "2019 PA": 2, "2021 PA": 1}.get(name, UNKNOWN)
    assert list(map(recorded_playback, clips)) == [UNKNOWN, grade]


def test_an_evaluation_part_is_not_trained_on_by_accident(tmp_path):
    touch(tmp_path / LAYOUTS["2019 LA"][0])
    with pytest.raises(TrainingError, match="no key file for the train part"):
        read_manifests([tmp_path])


def test_folders_named_for_their_label(tmp_path):
    touch(*(tmp_path / name for name in ("Real/a.wav", "Real/notes.txt", "spoof/piper/b.mp3")))
    assert read_manifests([tmp_path]) == [
        Clip(tmp_path / "Real/a.wav", "genuine"),
        Clip(tmp_path / "spoof/piper/b.mp3", "spoof", "", "piper", "piper"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffPath;Label\r\nä b.wav;Bona-fide\r\n;\r\n",
        "Our clips\n\nlabel\tpath\tnotes\nreal\tä b.wav\n",
        "path,label\na\u0308 b.wav,human",
        'path, label\n"ä b.wav", GENUINE \n',
    ],
)
def test_manifests_as_people_save_them(tmp_path, text):
    (tmp_path / "ä b.wav").touch()
    (tmp_path / "list.csv").write_bytes(text.encode())
    assert read_manifests([tmp_path / "list.csv"]) == [Clip(tmp_path / "ä b.wav", "genuine")]


@pytest.mark.parametrize(
    "content, message",
    [
        (b"path,label\na.wav,1\n", "line 2: unknown label '1'"),
        (b"path,label\ngone.wav,fake\n", r"1 of 1 clips are missing.*gone\.wav"),
        (b"a.wav,fake\n", "no header"),
        ("path,label".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_wrong_manifest_is_explained(tmp_path, content, message):
    (tmp_path / "list.csv").write_bytes(content)
    with pytest.raises(TrainingError, match=message):
        read_manifests([tmp_path / "list.csv"])
