import numpy as np
import pytest
import soxr

from helpers import GENUINE, read
from streamguard_training.data.manifest import Clip
from streamguard_training.data.sampling import HeldOut, draw_weights
from streamguard_training.data.traits import Traits, measure


def test_held_out_speakers_and_repositories_stay_out_of_training(tmp_path):
    clips = [
        Clip(tmp_path / str(n), ("genuine", "spoof")[n % 2], f"r{n % 7}", speaker=f"s{n % 51}")
        for n in range(1000)
        if n % 7 or n % 51 < 5
    ]
    training, held_out = HeldOut(repos=("r0",), speaker_share=0.3).split(clips)
    speakers = {clip.speaker for clip in held_out if clip.repo != "r0"}
    assert speakers and len(training) + len(held_out) == len(clips)
    assert not any(clip.repo == "r0" or clip.speaker in speakers for clip in training)


def test_labels_are_drawn_evenly_and_large_sources_less(tmp_path):
    clips = [Clip(tmp_path, "spoof", "large")] * 9
    weights = draw_weights([*clips, Clip(tmp_path, "spoof", "small"), Clip(tmp_path, "genuine")])
    assert [weights[:9].sum(), *weights[9:]] == pytest.approx([3 / 8, 1 / 8, 1 / 2])


def test_a_held_out_voice_or_generator_trains_from_no_other_repository(tmp_path):
    def clip(label, repo, system="", speaker=""):
        return Clip(tmp_path / f"{repo}{system}{speaker}", label, repo, system, speaker)

    kept = [clip("genuine", "a", speaker="s1"), clip("spoof", "a", "common")]
    held = [clip("genuine", "b", speaker="s2"), clip("genuine", "a", speaker="s2")]
    held += [clip("spoof", "b", "rare"), clip("spoof", "a", "named")]
    split = HeldOut(repos=["b"], systems=["named"], speaker_share=0, only_new_systems=True).split
    assert split([*kept, *held, clip("spoof", "b", "common")]) == (kept, held)


def test_bandwidth_is_kept_from_telling_the_label(tmp_path):
    narrow = np.array([True] * 6 + [False] * 4 + [True] * 2 + [False] * 8)
    clips = [Clip(tmp_path, label) for label in ("genuine", "spoof") for _ in range(10)]
    weights = draw_weights(clips, [Traits(3, 3800 if each else 8000, 40) for each in narrow])
    assert weights[:10] @ narrow[:10] == pytest.approx(weights[10:] @ narrow[10:])


def test_emphasis_shifts_weight_within_a_label(tmp_path):
    clips = [Clip(tmp_path, "spoof", "", "a"), Clip(tmp_path, "spoof", "", "b")]
    weights = draw_weights([*clips, Clip(tmp_path, "genuine")], emphasis={"a": 3})
    assert weights == pytest.approx([3 / 8, 1 / 8, 1 / 2])


def test_traits_find_a_telephones_band_and_added_noise(genuine):
    noisy = genuine + np.random.default_rng(0).normal(0, genuine.std() / 3, genuine.size)
    narrow = soxr.resample(read(GENUINE, 8000), 8000, 16_000)
    assert [measure(each).is_narrow for each in (genuine, narrow)] == [False, True]
    assert measure(noisy).depth_db < 20 < measure(genuine).depth_db
