"""Whatever a sender does, each packet is heard once or counted as lost."""

import random
from collections import Counter

import numpy as np
import pylibsrtp
import pytest

import streamguard
from streamguard.audio.codecs.table import CODECS
from streamguard.audio.rtp.formats import UNNEGOTIATED
from streamguard.audio.rtp.packets import difference, parse_rtcp
from streamguard.audio.rtp.playout import MISNUMBERED, NETWORK_LOSS, TWO_STREAMS
from streamguard.audio.rtp.receiver import Receiver
from streamguard.audio.rtp.srtp import SUITES, WRONG_KEY, Crypto, Decrypter
from streamguard.audio.samples import as_float32
from telephony import (
    KEY,
    crypto,
    encoded,
    g729,
    likeness,
    protected,
    rtcp,
    rtp,
    rtp_stream,
    speech,
)

ULAW = encoded("ulaw")[:250]
WHOLE = as_float32(streamguard.decode(b"".join(ULAW), "mulaw"))


class Heard:
    """Packets played through a receiver, 20 ms apart unless `times` says otherwise."""

    def __init__(self, packets, times=None, formats=UNNEGOTIATED, decrypter=None):
        self.parts, self.gaps, self.batches = [], Counter(), 0
        receiver, decrypter = Receiver(self, formats), decrypter or Decrypter()
        for n, data in enumerate(packets):
            if packet := decrypter.parse(data, times[n] if times else 0.02 * n):
                receiver.receive(packet)
        receiver.flush()
        self.channels = np.concatenate(self.parts, axis=1)
        self.samples, self.seconds = self.channels[0], self.channels.shape[1] / self.rate
        self.gaps = {cause: round(seconds, 3) for cause, seconds in self.gaps.items()}

    def audio(self, samples, rate):
        self.rate, self.batches = rate, self.batches + 1
        self.parts.append(as_float32(samples))

    def gap(self, count, rate, channels, cause):
        self.rate = rate
        self.parts.append(np.zeros((channels, count), np.float32))
        self.gaps[cause] += count / rate

    def assert_whole(self):
        assert self.gaps == {} and np.array_equal(self.samples, WHOLE)


def test_packets_are_handed_on_in_batches():
    heard = Heard(rtp_stream(ULAW, first=-99))
    heard.assert_whole()
    assert heard.batches == len(ULAW) / 5


@pytest.mark.parametrize("seed", range(20))
def test_reordering_duplicates_and_loss(seed):
    rng = random.Random(seed)
    lost, packets = (
        set(rng.sample(range(1, 249), 20)),
        rtp_stream(ULAW, first=rng.randrange(-250, 0)),
    )
    arriving = [n for n in [*range(250), *rng.sample(range(250), 60)] if n not in lost]
    heard = Heard([packets[n] for n in sorted(arriving, key=lambda n: n + rng.uniform(0, 6))])
    expected = WHOLE.reshape(250, -1).copy()
    expected[list(lost)] = 0
    assert np.array_equal(heard.samples, expected.ravel()) and heard.gaps == {NETWORK_LOSS: 0.4}


def test_packets_that_come_too_late_are_counted_once():
    packets = rtp_stream(ULAW)
    heard = Heard(packets[:100] + packets[110:150] + packets[100:110] + packets[150:])
    assert (heard.seconds, heard.gaps) == (5, {NETWORK_LOSS: 0.2})


@pytest.mark.parametrize("step", [-1, -2, -9, -50, -100, -101, -125, -2999, -20_000, 500, 9000])
@pytest.mark.parametrize("new_clock", [False, True])
def test_the_sequence_number_may_step_anywhere(step, new_clock):
    base = -160 * 125 if new_clock else 0
    later = [rtp(n + step, 160 * n + base, 0, ULAW[n]) for n in range(125, 250)]
    heard = Heard(rtp_stream(ULAW[:125]) + later)
    heard.assert_whole()


@pytest.mark.parametrize("count", [3, 30])
def test_a_sender_may_begin_again_soon(count):
    Heard(rtp_stream(ULAW[:count]) + rtp_stream(ULAW[count:])).assert_whole()


def test_a_long_outage_is_loss():
    times = [0.02 * n for n in (*range(125), *range(4125, 4250))]
    heard = Heard(rtp_stream(ULAW[:125]) + rtp_stream(ULAW[125:], first=4125), times)
    assert heard.gaps == {NETWORK_LOSS: 80}


def test_a_new_ssrc_goes_on_in_the_same_leg():
    Heard(rtp_stream(ULAW[:125]) + rtp_stream(ULAW[125:], first=9999, ssrc=8)).assert_whole()


def test_a_second_stream_at_once_is_counted():
    pairs = zip(rtp_stream(ULAW), rtp_stream(ULAW, ssrc=8), strict=True)
    assert Heard([packet for pair in pairs for packet in pair]).gaps[TWO_STREAMS] >= 4


def test_packets_whose_number_never_moves_are_counted():
    stuck = [rtp(124, 160 * n, 0, ULAW[n]) for n in range(125, 250)]
    assert Heard(rtp_stream(ULAW[:125]) + stuck).gaps == {MISNUMBERED: 2}


def test_a_new_timestamp_base_is_no_gap():
    later = [rtp(n, 160 * n + 10**9, 0, ULAW[n]) for n in range(125, 250)]
    Heard(rtp_stream(ULAW[:125]) + later).assert_whole()


def test_a_lost_packet_does_not_make_a_whole_pause_lost():
    later = [rtp(n + 1, 160 * n + 16_000, 0, ULAW[n]) for n in range(125, 250)]
    assert Heard(rtp_stream(ULAW[:125]) + later).gaps == {NETWORK_LOSS: 0.02, None: 1.98}


@pytest.mark.parametrize("kind", [96, 97, 101, 107, 118, 126, 127])
def test_key_presses_on_any_dynamic_type(kind):
    packets = [rtp(n - 3, 0, kind, b"\5\n\0\xa0") for n in range(3)] + rtp_stream(ULAW[:125])
    packets += [rtp(n, 160 * 125, kind, b"\5\n\0\xa0") for n in range(125, 128)]
    packets += [rtp(n + 3, 160 * n, 0, ULAW[n]) for n in range(125, 250)]
    Heard(packets).assert_whole()


def test_an_unknown_type_is_lost_with_its_cause():
    kinds = [98 if 100 <= n < 150 or n >= 225 else 0 for n in range(250)]
    heard = Heard([rtp(n, 160 * n, kinds[n], ULAW[n]) for n in range(250)])
    ((cause, seconds),) = heard.gaps.items()
    assert "payload type 98" in cause and (seconds, heard.seconds) == (1.5, 5)


def test_undecodable_packets_are_lost_with_their_cause():
    heard = Heard(rtp_stream(encoded("gsm")[:50] + ULAW[:50], kind=3))
    assert heard.gaps == {"packets could not be decoded as GSM": 1}


TYPES = {"ulaw": 0, "gsm": 3, "alaw": 8, "g722": 9, "g729": 18, "opus": 107}


@pytest.mark.parametrize(
    "first, second",
    [("ulaw", "g722"), ("g722", "ulaw"), ("alaw", "opus"), ("opus", "g729"), ("gsm", "alaw")],
)
def test_the_codec_may_change(first, second):
    packets = rtp_stream(encoded(first)[:125], TYPES[first], 0, CODECS[first].clock // 50)
    packets += rtp_stream(encoded(second)[125:250], TYPES[second], 125, CODECS[second].clock // 50)
    heard = Heard(packets)
    assert (heard.rate, heard.seconds, heard.gaps) == (CODECS[first].rate, 5, {})
    original = speech(heard.rate)[125:250]
    assert likeness(heard.samples[-original.size :], original, heard.rate) > 0.85


def test_g729s_unsent_silence_keeps_the_clock():
    frames = speech()
    frames = np.concatenate([frames[:100], np.zeros_like(frames[:100]), frames[100:200]])
    sent = [(n, payload) for n, payload in enumerate(g729(frames, True)) if payload]
    heard = Heard([rtp(k, 80 * n, 18, payload) for k, (n, payload) in enumerate(sent)])
    assert list(heard.gaps) == [None] and heard.samples.size == 80 * (sent[-1][0] + 1 - sent[0][0])


@pytest.mark.parametrize(
    "kind, rate, channels, size, speed",
    [
        (10, 8000, 1, 160, 1),  # Asterisk's
        (11, 8000, 1, 160, 1),
        (11, 8000, 1, 160, 5.5),
        (11, 8000, 1, 160, 100),
        (11, 8000, 1, 730, 1),
        (11, 44_100, 1, 441, 1),
        (11, 44_100, 1, 480, 1),
        (11, 44_100, 1, 730, 100),
        (10, 44_100, 2, 365, 1),
        (10, 44_100, 2, 365, 100),
    ],
)
def test_types_10_and_11_at_either_rate(kind, rate, channels, size, speed):
    voice = speech(rate).ravel()[: 2 * rate]
    frames = np.stack([voice, voice[::-1]][:channels], axis=1).astype(">i2")
    payloads = [frames[n : n + size].tobytes() for n in range(0, len(frames), size)]
    times = [n * size / rate / speed for n in range(len(payloads))]
    heard = Heard(rtp_stream(payloads, kind, step=size), times)
    assert heard.rate == rate and np.array_equal(heard.channels, as_float32(frames.T))


def keyed(*attributes):
    decrypter = Decrypter()
    for attribute in attributes:
        decrypter.use(Crypto.parse(attribute.removeprefix("a=crypto:")))
    return decrypter


@pytest.mark.parametrize("suite", SUITES)
def test_srtp_with_duplicates(suite):
    profile, size, _ = SUITES[suite]
    key = bytes(range(size))
    packets = protected(rtp_stream(ULAW, first=-99), key, srtp_profile=profile)
    arriving = packets[:50] + packets[30:]
    Heard(arriving, decrypter=keyed(crypto(key, suite=suite) + "|2^31")).assert_whole()


def test_srtp_with_a_key_index():
    packets = [p[:-10] + b"\0\0\0\1" + p[-10:] for p in protected(rtp_stream(ULAW))]
    Heard(packets, decrypter=keyed(crypto() + "|2^20|1:4")).assert_whole()


def test_srtp_under_the_last_key_is_still_read():
    packets = rtp_stream(ULAW)
    packets = protected(packets[:125]) + protected(packets[125:], KEY[::-1])
    Heard(packets, decrypter=keyed(crypto(), crypto(KEY[::-1]))).assert_whole()


def test_srtp_under_another_key_is_lost_with_its_cause():
    packets = rtp_stream(ULAW)
    heard = Heard(protected(packets[:125]) + packets[125:], decrypter=keyed(crypto()))
    assert heard.gaps == {NETWORK_LOSS: 0.1, WRONG_KEY: 2.4}


@pytest.mark.parametrize(
    "attribute",
    [crypto(KEY[:20]), crypto(suite="F8_128_HMAC_SHA1_80"), crypto() + " UNENCRYPTED_SRTP"],
)
def test_keys_that_cannot_be_used(attribute):
    assert Crypto.parse(attribute.removeprefix("a=crypto:")) is None


def test_our_key_is_new_and_fits_the_suite():
    theirs = Crypto.parse(crypto(tag=3).removeprefix("a=crypto:"))
    ours = Crypto.parse(str(theirs.answer()))
    assert (ours.tag, ours.suite) == ("3", theirs.suite) and ours.key != theirs.key
    assert pylibsrtp.Session(pylibsrtp.Policy(ours.key, pylibsrtp.Policy.SSRC_ANY_OUTBOUND))


def test_reports_name_their_sender():
    assert [parse_rtcp(data) for data in (rtcp(5), rtcp(5, goodbye=True), rtp(0, 0, 0, b"a"))] == [
        (5, False),
        (5, True),
        None,
    ]


@pytest.mark.parametrize("bits", [16, 32])
def test_counters_wrap(bits):
    rng = random.Random(bits)
    for _ in range(1000):
        earlier, step = rng.randrange(2**bits), rng.randrange(-(2 ** (bits - 1)), 2 ** (bits - 1))
        assert difference((earlier + step) % 2**bits, earlier, bits) == step
