import numpy as np
import pytest
from scipy import signal

from streamguard.models.network import SPOOF
from streamguard_training.augment import imitations
from streamguard_training.data.cache import ClipCache
from streamguard_training.data.manifest import read_manifests
from streamguard_training.fit.batches.crops import Crops
from streamguard_training.fit.recipe import read_recipe


def test_a_concatenation_is_made_of_pieces_from_elsewhere(genuine):
    fake = imitations.concatenated(genuine, np.random.default_rng(0))
    source, shifts = genuine.tobytes(), []
    for start in range(0, fake.size - 160, 1000):
        if (found := source.find(fake[start : start + 160].tobytes())) >= 0:
            shifts.append(found // genuine.itemsize - start)
    assert fake.size == genuine.size and len(shifts) > 0.7 * fake.size / 1000
    assert len(set(shifts)) > 20


def test_a_conversion_changes_the_spectrum_and_keeps_the_loudness(genuine, synthetic):
    fake = imitations.converted(genuine, synthetic, np.random.default_rng(0))
    before, after = (abs(signal.stft(x, nperseg=800)[2]) + 1e-5 for x in (genuine, fake))
    assert np.corrcoef(*(np.linalg.norm(x, axis=0) for x in (before, after)))[0, 1] > 0.9
    assert 3 < np.std(20 * np.log10(after / before)) < 15


@pytest.mark.parametrize("size", [imitations.SHORTEST, 3 * imitations.SHORTEST + 1])
def test_silence_and_the_shortest_crop_can_be_imitated(size):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        sound = rng.standard_normal(size, np.float32) * (seed % 2)
        for fake in (imitations.concatenated(sound, rng), imitations.converted(sound, sound, rng)):
            assert fake.size == size and np.isfinite(fake).all()


def test_a_conversion_does_not_fade_at_its_ends():
    rng = np.random.default_rng(0)
    sound = rng.standard_normal(16_000, np.float32)
    fake = imitations.converted(sound, sound, rng)
    assert min(fake[:40].std(), fake[-40:].std()) > 0.6 * fake.std()


def test_imitations_are_spoofs_and_stay_out_of_validation(manifest, tmp_path):
    recipe = read_recipe("coherence", ["imitations=0.5", "batch=24", "augmentation={}"])
    clips = [clip for clip in read_manifests([manifest]) if clip.label == "genuine"]
    crops = Crops(recipe, recipe.network.build(), clips, ClipCache(tmp_path))
    assert 5 < (crops.source(clips)[0].targets.labels == SPOOF).sum() < 19
    assert not (crops.held_out(clips)[0].targets.labels == SPOOF).any()
