"""AMR's two RTP framings (RFC 4867), turned into the stored frames that FFmpeg decodes."""

from streamguard.errors import AudioError

# The bits in a frame of each type: speech at each bit rate, and last the silence descriptor.
FRAME_BITS = {
    "amrnb": (95, 103, 118, 134, 148, 159, 204, 244, 39),
    "amrwb": (132, 177, 253, 285, 317, 365, 397, 461, 477, 40),
}
NO_DATA = 15
MOST_FRAMES = 12


class _Bits:
    def __init__(self, payload: bytes, octet_aligned: bool) -> None:
        self.left = 8 * len(payload)
        self._number = int.from_bytes(payload)
        self._octet_aligned = octet_aligned

    def field(self, count: int) -> int:
        if count > self.left:
            raise AudioError("an AMR packet is shorter than its table of contents says")
        self.left -= count
        value = self._number >> self.left & (1 << count) - 1
        self.left -= self.left % 8 if self._octet_aligned else 0
        return value


def amr_frames(payload: bytes, coding: str, octet_aligned: bool) -> list[bytes | None]:
    """Each 20 ms in the payload, with None for silence."""
    bits, sizes = _Bits(payload, octet_aligned), FRAME_BITS[coding]
    bits.field(4)  # the mode that the sender would like to receive
    contents = [bits.field(6)]
    while contents[-1] & 0x20 and len(contents) < MOST_FRAMES:
        contents.append(bits.field(6))
    frames: list[bytes | None] = []
    for entry in contents:
        kind, intact = entry >> 1 & 15, entry & 1
        if kind == NO_DATA:
            frames.append(None)
            continue
        if kind >= len(sizes) or not intact:
            raise AudioError("an AMR frame is marked as damaged")
        size = sizes[kind]
        stored = bytes([kind << 3 | 4]) + (bits.field(size) << -size % 8).to_bytes((size + 7) // 8)
        frames.append(stored if kind < len(sizes) - 1 else None)
    if bits.left >= 8:
        raise AudioError("an AMR packet is longer than its table of contents says")
    return frames
