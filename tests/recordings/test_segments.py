from itertools import pairwise, product

import numpy as np
import pytest
import soundfile

from streamguard.recordings.segments import best_path


@pytest.mark.parametrize("seed", range(20))
def test_the_path_is_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    gains, costs = rng.normal(0, 5, 9), rng.uniform(1, 7, 9)

    def worth(path):
        return gains @ path - costs[:-1] @ (np.diff(path) != 0)

    assert worth(best_path(gains, costs)) == pytest.approx(
        max(map(worth, product((0, 1), repeat=9)))
    )


def test_an_inserted_fake_is_found_with_its_boundaries(detector, genuine, synthetic, tmp_path):
    parts = [
        np.tile(genuine, 3),
        np.tile(synthetic, 2),
        np.tile(genuine, 2),
        np.zeros(80_000),
        genuine,
    ]
    starts = np.cumsum([0, *map(len, parts)]) / 16_000
    soundfile.write(tmp_path / "spliced.wav", np.concatenate(parts), 16_000)
    scan = detector.scan(tmp_path / "spliced.wav")
    list(scan)
    assert [s.label for s in scan.segments] == [
        "genuine",
        "spoof",
        "genuine",
        "no_speech",
        "genuine",
    ]
    assert [s.start_s for s in scan.segments] == pytest.approx(starts[:-1], abs=1)
    assert all(a.end_s == b.start_s for a, b in pairwise(scan.segments))
    assert scan.segments[-1].end_s == starts[-1]
    assert scan.summaries[0].label == "spoof"
