"""What the payload types of a stream stand for."""

from collections.abc import Mapping, Sequence

from streamguard.audio.codecs.table import ASTERISK_TYPES, CODECS, STANDARD_TYPES, Codec
from streamguard.audio.rtp.packets import Packet

Formats = Mapping[int, Codec | None]
"""By payload type; None is for key presses and comfort noise, which are not the voice."""

COMFORT_NOISE = dict.fromkeys((13, 19))
NEGOTIATED: Formats = {**STANDARD_TYPES, **COMFORT_NOISE}
# Types 10 and 11 are left to `linear_codec`.
UNNEGOTIATED: Formats = {
    **{kind: codec for kind, codec in NEGOTIATED.items() if kind not in (10, 11)},
    **ASTERISK_TYPES,
}
DISPUTED_TYPES = (10, 11)
FIRST_DYNAMIC_TYPE = 96
EVENT_BYTES = 4
ASTERISK_LINEAR = CODECS["slin"].in_rtp()


def is_key_press(packet: Packet) -> bool:
    """Senders put telephone events (RFC 4733) on any dynamic type, but always in four bytes."""
    return packet.payload_type >= FIRST_DYNAMIC_TYPE and len(packet.payload) == EVENT_BYTES


def is_voice(packet: Packet) -> bool:
    is_noise = packet.payload_type in COMFORT_NOISE
    return bool(packet.payload) and not is_noise and not is_key_press(packet)


def linear_codec(packets: Sequence[Packet]) -> Codec:
    """For type 10 or 11, which the standard has at 44.1 kHz and Asterisk sends at 8 kHz.

    The pace of the first packets tells, or else their size: Asterisk's are whole 10 ms.
    """
    standard = STANDARD_TYPES[packets[0].payload_type]
    elapsed_s = packets[-1].arrival_s - packets[0].arrival_s
    as_standard_s = sum(len(p.payload) for p in packets[1:]) / 2 / standard.channels / standard.rate
    if elapsed_s > 0.5 and as_standard_s < 0.4 * elapsed_s:
        return ASTERISK_LINEAR
    if elapsed_s > 0.5 and 0.9 < as_standard_s / elapsed_s < 1.1 and len(packets[0].payload) != 320:
        return standard
    sizes = {len(packet.payload) for packet in packets[:-1] or packets}
    return ASTERISK_LINEAR if all(size % 160 == 0 and size <= 960 for size in sizes) else standard
