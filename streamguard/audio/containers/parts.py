"""Where the sound lies in files that FFmpeg would read only in part."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import BinaryIO, Literal

OGG_FIRST_PAGE = re.compile(rb"OggS\x00\x02.{20}(.)", re.DOTALL)
OGG_HEADER_BYTES = 27
SEARCH_BYTES = 1 << 20
WAVES = (b"RIFF", b"RIFX", b"RF64")
TAGS = (b"ID3", b"APETAGEX")
TRAILER_BYTES = 256  # too few to hold a word in any coding
MOST_CHUNKS = 1000


@dataclass(frozen=True, slots=True)
class Part:
    """Bytes that are a whole file of their own."""

    start: int
    end: int
    stale: bool = False  # the sound goes on past the length in the header


def find_parts(file: BinaryIO) -> list[Part]:
    """Chained Ogg streams and joined WAVs have several."""
    size, magic = file.seek(0, os.SEEK_END), _read(file, 0, 4)
    if magic == b"OggS":
        return [Part(*pair) for pair in pairwise(sorted({0, *_ogg_starts(file, size), size}))]
    parts = [_chunked(file, 0, size) if magic in (*WAVES, b"FORM") else Part(0, size)]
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
    """A WAV or AIFF is stale if what follows its samples is neither chunks nor another WAV."""
    magic = _read(file, start, 4)
    order: Literal["big", "little"] = "big" if magic in (b"RIFX", b"FORM") else "little"
    position, after_sound, long_length, unpadded = start + 12, False, 0, False
    for _ in range(MOST_CHUNKS):
        if unpadded:  # some writers leave out the byte that makes a length even
            position += _read(file, position, 1) == b"\0" or not _is_name(_read(file, position, 4))
        header = _read(file, position, 24)
        name, length = header[:4], int.from_bytes(header[4:8], order)
        if after_sound and name in WAVES and header[8:12] == b"WAVE":
            return Part(start, position)
        if size - position <= TRAILER_BYTES or header.startswith(TAGS):
            break
        if name == b"ds64":
            long_length = int.from_bytes(header[16:24], order)
        if not after_sound and name in (b"data", b"SSND"):
            after_sound, length = True, long_length or length
        elif not _is_name(name) or position + 8 + length > size:
            return Part(start, size, stale=after_sound)
        position, unpadded = position + 8 + length, bool(length % 2)
    return Part(start, size)


def _is_name(name: bytes) -> bool:
    return re.fullmatch(rb"[\w][\w ]{3}", name) is not None


def _read(file: BinaryIO, position: int, count: int) -> bytes:
    file.seek(min(position, file.seek(0, os.SEEK_END)))
    return file.read(count)
