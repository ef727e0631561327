import numpy as np
import pytest

from helpers import assert_same_verdicts
from streamguard.engine.losses import Losses


def account(*spans):
    """Alternating milliseconds that were heard and lost."""
    losses = Losses(1000)
    for index, count in enumerate(spans):
        losses.add(count, "lost" if index % 2 else None)
    for block in range(sum(spans) // 500):
        losses.check_block(block)
    return losses


@pytest.mark.parametrize(
    "spans, fully_heard",
    [
        ((60_000, 200, 60_000), True),
        ((60_000, 201, 60_000), False),
        ((180, 20) * 100, True),
        ((178, 22) * 100, False),
        ((600_000, 20, *(20, 180) * 20, 600_000), False),
    ],
    ids=["a bridged gap", "a longer one", "a tenth", "over a tenth", "a bad patch"],
)
def test_only_short_and_sparse_gaps_count_as_heard(spans, fully_heard):
    assert account(*spans).fully_heard == fully_heard


def test_the_greatest_causes_are_named_first_and_their_number_is_bounded():
    losses = Losses(1000)
    for number in range(1000):
        losses.add(5000 if number == 2 else 1, f"cause {number}")
    assert losses.cause == "cause 2; other causes; cause 0; cause 1; cause 3"


def test_ordinary_packet_loss_still_clears_a_call(detector, genuine):
    stream = detector.stream()
    for index, packet in enumerate(genuine.reshape(-1, 320)):
        stream.skip(320) if index % 50 == 25 else stream.push(packet)
    stream.finish()
    summary = stream.summary
    assert (summary.label, summary.loss_cause) == ("genuine", "audio did not arrive")


def test_a_gap_that_could_hold_a_word_is_never_cleared(detector, genuine):
    stream = detector.stream()
    before = stream.push(np.tile(genuine, 4)[:336_000])
    during = stream.skip(16_000, cause="an unknown codec")
    after = stream.push(genuine) + stream.finish()
    assert before[-1].label == after[-1].label == "genuine"
    assert [(v.label, v.reason) for v in during] == [("uncertain", "lost_audio")] * 2
    summary = stream.summary
    assert summary.heard_fraction > 0.95
    assert (summary.label, summary.reason) == ("uncertain", "lost_audio")
    assert summary.loss_cause == "an unknown codec"


def test_lost_audio_is_not_silence_and_excuses_no_fake(detector, synthetic):
    stream = detector.stream()
    stream.skip(16_000)
    assert (stream.summary.label, stream.summary.spoof_score) == ("uncertain", 0)
    stream.push(synthetic)
    stream.finish(cause="the line dropped")
    assert (stream.summary.label, stream.summary.reason) == ("spoof", None)
    assert stream.summary.loss_cause == "audio did not arrive; the line dropped"


@pytest.mark.parametrize("rate, start", [(16_000, 28_000), (16_000, 24_500), (22_050, 29_000)])
def test_a_gap_scores_alike_however_it_is_reported(detector, genuine, rate, start):
    def verdicts(counts):
        stream = detector.stream(rate)
        found = stream.push(genuine[:start])
        for count in counts:
            found += stream.skip(count)
        return found + stream.push(genuine[start:]) + stream.finish()

    assert_same_verdicts(verdicts([160] * 30), verdicts([4800]))
