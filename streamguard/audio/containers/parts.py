"""Where the sound lies in files that FFmpeg would read only in part."""

import os
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import BinaryIO

OGG_FIRST_PAGE = re.compile(rb"OggS\x00\x02.{20}(.)", re.DOTALL)
OGG_HEADER_BYTES = 27
SEARCH_BYTES = 1 << 20
WAVES = (b"RIFF", b"RIFX", b"RF64")
TAGS = (b"ID3", b"APETAGEX")
TRAILER_BYTES = 256  # too few to hold a word in any coding
HEADER_BYTES = 24
MOST_CHUNKS = 1000


@dataclass(frozen=True, slots=True)
class Part:
    """Bytes that are a whole file of their own."""

    start: int
    end: int
    stale: bool = False  # the sound goes on past the length in the header


@dataclass(frozen=True, slots=True)
class _Layout:
    """Of a format that is a row of chunks, each with a header that gives its name and length."""

    signature: bytes  # a pattern
    first: int  # where the first chunk starts
    header: str  # as `struct` reads it
    counts_header: bool = False
    alignment: int = 1
    can_be_stale: bool = True


LAYOUTS = (
    _Layout(rb"(RIFF|RF64)....WAVE", 12, "<4sI", alignment=2),
    _Layout(rb"RIFX....WAVE|FORM....AIF[FC]", 12, ">4sI", alignment=2),
    _Layout(rb"caff\x00\x01", 8, ">4sQ"),
    _Layout(rb"riff\x2e\x91\xcf\x11", 40, "<4s12xQ", counts_header=True, alignment=8),  # Wave64
    _Layout(
        rb"\x30\x26\xb2\x75\x8e\x66", 0, "<4s12xQ", counts_header=True, can_be_stale=False
    ),  # WMA
    _Layout(rb"....ftyp", 0, ">I4s", counts_header=True, can_be_stale=False),  # MP4
)


def find_parts(file: BinaryIO) -> list[Part]:
    """Chained Ogg streams, and files that were joined end to end, have several."""
    size = file.seek(0, os.SEEK_END)
    if _read(file, 0, 4) == b"OggS":
        return [Part(*pair) for pair in pairwise(sorted({0, *_ogg_starts(file, size), size}))]
    parts = [_chunked(file, 0, size)]
    while parts[-1].end < size:
        parts.append(_chunked(file, parts[-1].end, size))
    return parts


def ends_with_its_sound(head: bytes) -> bool:
    """Whether a WAV that starts so claims to hold nothing after its samples."""
    if not head.startswith(b"RIFF") or (at := head.find(b"data")) < 0:
        return False
    whole, sound = (int.from_bytes(head[n : n + 4], "little") for n in (4, at + 4))
    return whole <= at + sound + 1


def _ogg_starts(file: BinaryIO, size: int) -> Iterator[int]:
    """Streams that play together have their first pages in a row; any other starts a new link."""
    row_end = None
    for offset in range(0, size, SEARCH_BYTES):
        data = _read(file, offset, SEARCH_BYTES + OGG_HEADER_BYTES + 255)
        for page in OGG_FIRST_PAGE.finditer(data, 0, SEARCH_BYTES + OGG_HEADER_BYTES - 1):
            if offset + page.start() != row_end:
                yield offset + page.start()
            table = data[page.end() : page.end() + ord(page[1])]
            row_end = offset + page.end() + len(table) + sum(table)


def _chunked(file: BinaryIO, start: int, size: int) -> Part:
    """It is stale if what follows its samples is neither chunks, tags nor another such file."""
    if not (layout := _layout_of(_read(file, start, HEADER_BYTES))):
        return Part(start, size)
    position, header_size = start + layout.first, struct.calcsize(layout.header)
    after_sound, long_length = False, 0
    for _ in range(MOST_CHUNKS):
        header = _read(file, position, HEADER_BYTES)
        if position > start and _layout_of(header):
            return Part(start, position)
        if size - position <= TRAILER_BYTES or header.startswith(TAGS):
            break
        name, length = sorted(struct.unpack_from(layout.header, header), key=_is_length)
        if name == b"ds64":  # RF64 gives the length of its samples in advance
            long_length = int.from_bytes(header[16:24], "little")
        elif name == b"mdat" and length == 1:  # and MP4 after the header
            length = int.from_bytes(header[8:16], "big")
        is_sound = not after_sound and name in (b"data", b"SSND")
        after_sound |= is_sound
        end = (
            position
            + (long_length if is_sound and long_length else length)
            + header_size * (not layout.counts_header)
        )
        if end <= position or end > size or (layout.can_be_stale and not _is_name(name)):
            return Part(start, size, layout.can_be_stale and after_sound and not is_sound)
        # Some writers leave out the padding.
        position = end if _is_name(_read(file, end, 4)) else end + (start - end) % layout.alignment
    return Part(start, size)


def _layout_of(head: bytes) -> _Layout | None:
    return next((each for each in LAYOUTS if re.match(each.signature, head, re.DOTALL)), None)


def _is_length(value: bytes | int) -> bool:
    return isinstance(value, int)


def _is_name(name: bytes) -> bool:
    return re.fullmatch(rb"[\w][\w ]{3}", name) is not None


def _read(file: BinaryIO, position: int, count: int) -> bytes:
    file.seek(min(position, file.seek(0, os.SEEK_END)))
    return file.read(count)
