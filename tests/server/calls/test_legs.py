import random
import socket
import time

import numpy as np
import pytest

import play_call
from helpers import SYNTHETIC
from serving import serving
from streamguard.server.calls.clips import Clips
from streamguard.server.calls.pace import CAUSES, Pace
from streamguard.server.calls.tags import merged


def first_finding(times, packet_s=0.02):
    pace = Pace()
    return next(filter(None, (pace.add(packet_s, now) for now in times)), None)


@pytest.mark.parametrize("ratio", [*CAUSES, 1, 0.9, 1.25, 20])
def test_only_a_wrong_formats_pace_is_noticed(ratio):
    rng = random.Random(0)
    times = sorted(n * 0.02 / ratio + rng.uniform(0, 0.04) for n in range(round(500 * ratio)))
    assert first_finding(times) == (ratio if ratio in CAUSES else None)


def test_a_sender_that_leaves_out_its_pauses_is_not_suspected():
    rng, times, now = random.Random(0), [], 0
    while now < 3600:
        times += [now + 0.02 * n for n in range(rng.randrange(25, 200))]
        now = times[-1] + rng.uniform(0.3, 4)
    assert first_finding(times) is None


@pytest.mark.parametrize("stated, errors, label", [("slin", 1, "uncertain"), ("ulaw", 0, "spoof")])
def test_mu_law_taken_for_linear_audio_is_named(detector, stated, errors, label):
    packets = play_call.packets(SYNTHETIC, "rtp")[:-1]
    with serving(detector, audiosocket_format=stated) as server:
        with socket.create_connection(server.addresses["audiosocket"]) as asterisk:
            asterisk.sendall(b"\1\0\x10" + bytes(16))
            began = time.monotonic()
            # In real time, and again if a busy machine made the pace uneven.
            for number, packet in enumerate(packets * 8):
                if number >= len(packets) and len(server.find("error")) >= errors:
                    break
                time.sleep(max(began + 0.02 * number - time.monotonic(), 0))
                asterisk.sendall(b"\x10" + len(packet).to_bytes(2) + packet)
        (summary,) = server.wait("summary")
        messages = [event["message"] for event in server.find("error")]
        assert len(messages) == errors and all(
            "mu-law or A-law taken for 16" in m for m in messages
        )
        assert summary["label"] == label
        assert server.get(f"/calls/{summary['source']}")["message"] == [*messages, None][0]


def test_tags_are_short_texts_and_never_the_token():
    given = {
        "ani": 555,
        "vip": True,
        "Token": "x",
        "none": None,
        "empty": "",
        "list": [1],
        "k" * 99: "v" * 999,
    }
    assert merged({}, given) == {"ani": "555", "vip": "true", "k" * 64: "v" * 256}
    full = merged({}, {str(number): "old" for number in range(99)})
    assert len(full) == 32 and merged(full, {"0": "new", "more": "x"}) == full | {"0": "new"}


def test_a_clip_is_silent_where_audio_was_paused_and_holds_nothing_else():
    clips = Clips(sample_rate=10)
    for second in [*range(25), *range(28, 60)]:
        clips.add(10 * second, np.full(10, second, np.float32))
        if second == 30:
            assert clips.begin(0, 30) == 20
            assert clips.take()[0].samples.size == 110
        clips.scored_until(second)
    (clip,) = clips.take().values()
    assert clip.samples[::10].tolist() == [*range(20, 25), 0, 0, 0, *range(28, 35)]
