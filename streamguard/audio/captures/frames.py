"""The frames in a pcap or pcapng file, read in one pass.

dpkt's own readers take every interface for the first, and do not notice a file that is cut short.
"""

import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from streamguard.errors import AudioError

# The byte order, and the parts of a second.
PCAP = {
    b"\xa1\xb2\xc3\xd4": (">", 1e6),
    b"\xd4\xc3\xb2\xa1": ("<", 1e6),
    b"\xa1\xb2\x3c\x4d": (">", 1e9),
    b"\x4d\x3c\xb2\xa1": ("<", 1e9),
}
CAPTURE_EXTENSIONS = (".cap", ".pcap", ".pcapng")
SECTION = b"\n\r\r\n"
INTERFACE, PACKET, TIME_RESOLUTION = 1, 6, 9
LARGEST_BLOCK = 16 << 20


class Frame(NamedTuple):
    time_s: float
    link_type: int
    data: bytes


class CutShortError(AudioError):
    def __init__(self) -> None:
        super().__init__("the capture is cut short or damaged; copy it again")


def is_capture(head: bytes) -> bool:
    return head[:4] in PCAP or head[:4] == SECTION


def read_frames(file: BinaryIO) -> Iterator[Frame]:
    if not is_capture(magic := file.read(4)):
        raise AudioError("it is not a pcap or pcapng capture; save it as one")
    try:
        yield from _pcapng(file) if magic == SECTION else _pcap(file, *PCAP[magic])
    except struct.error, IndexError:
        raise CutShortError from None


def _pcap(file: BinaryIO, order: str, ticks: float) -> Iterator[Frame]:
    (link_type,) = struct.unpack_from(f"{order}I", _read(file, 20), 16)
    while header := file.read(16):
        seconds, part, size, _ = struct.unpack(f"{order}4I", header)
        yield Frame(seconds + part / ticks, link_type & 0xFFFF, _read(file, size))


def _pcapng(file: BinaryIO) -> Iterator[Frame]:
    order, start = "<", SECTION
    interfaces: list[tuple[int, float]] = []
    while start:
        head = start + _read(file, 8)
        if start == SECTION:
            order, interfaces = ">" if head[8] == 0x1A else "<", []
        kind, size = struct.unpack_from(f"{order}II", head)
        body = head[8:] + _read(file, size - 12)
        if kind == INTERFACE:
            interfaces.append((struct.unpack_from(f"{order}H", body)[0], _ticks(body, order)))
        elif kind == PACKET:
            interface, high, low, length = struct.unpack_from(f"{order}4I", body)
            link_type, ticks = interfaces[interface]
            yield Frame((high << 32 | low) / ticks, link_type, body[20 : 20 + length])
        start = file.read(4)


def _ticks(interface: bytes, order: str) -> float:
    start = 8
    while start + 8 <= len(interface):
        code, size = struct.unpack_from(f"{order}HH", interface, start)
        if code == TIME_RESOLUTION:
            power = interface[start + 4]
            return 2.0 ** (power & 0x7F) if power & 0x80 else 10.0**power
        start += 4 + size + -size % 4
    return 1e6


def _read(file: BinaryIO, size: int) -> bytes:
    if not 0 <= size <= LARGEST_BLOCK or len(data := file.read(size)) < size:
        raise CutShortError
    return data
