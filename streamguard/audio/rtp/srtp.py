"""SRTP with keys from SDP (RFC 3711, RFC 4568)."""

import base64
import re
import secrets
from dataclasses import dataclass, field
from typing import Self

import pylibsrtp
from pylibsrtp import Policy

from streamguard.audio.rtp.packets import Packet, parse_rtp, parse_unreadable

# libsrtp's profile, the bytes of key and salt, and the bytes that follow a packet's key index.
SUITES = {
    "AES_CM_128_HMAC_SHA1_80": (Policy.SRTP_PROFILE_AES128_CM_SHA1_80, 30, 10),
    "AES_CM_128_HMAC_SHA1_32": (Policy.SRTP_PROFILE_AES128_CM_SHA1_32, 30, 4),
    "AEAD_AES_128_GCM": (Policy.SRTP_PROFILE_AEAD_AES_128_GCM, 28, 0),
    "AEAD_AES_256_GCM": (Policy.SRTP_PROFILE_AEAD_AES_256_GCM, 44, 0),
}
# One key, with an optional lifetime and index, and no parameter that changes the protection.
ATTRIBUTE = re.compile(
    r"(?P<tag>\d{1,9}) +(?P<suite>\w+) +inline:(?P<key>[A-Za-z0-9+/]{38,59})=*"
    r"(\|(2\^)?\d+)?(\|\d+:(?P<index_bytes>\d{1,3}))?( +(WSH=\d+|UNENCRYPTED_SRTCP|-\S+))* *"
)
WRONG_KEY = "the SRTP packets could not be decrypted with the key in the SDP"
DUPLICATE = "replay check failed (bad index)"
FAILURES_IN_A_ROW = 5  # fewer may be forged, and show as missing numbers if they were not


@dataclass(frozen=True, slots=True)
class Crypto:
    """An `a=crypto` line."""

    tag: str
    suite: str
    key: bytes = field(repr=False)
    index_bytes: int = 0

    @classmethod
    def parse(cls, attribute: str) -> Self | None:
        """None for one that cannot be used."""
        if not (match := ATTRIBUTE.fullmatch(attribute)) or match["suite"] not in SUITES:
            return None
        if len(match["key"]) * 3 // 4 != SUITES[match["suite"]][1]:
            return None
        key = base64.b64decode(match["key"] + "==")
        return cls(match["tag"], match["suite"], key, int(match["index_bytes"] or 0))

    def answer(self) -> Crypto:
        return Crypto(self.tag, self.suite, secrets.token_bytes(len(self.key)))

    def __str__(self) -> str:
        return f"{self.tag} {self.suite} inline:{base64.b64encode(self.key).decode()}"


class _Key:
    def __init__(self, crypto: Crypto) -> None:
        self.crypto = crypto
        profile, _, self._tag_bytes = SUITES[crypto.suite]
        self._session = pylibsrtp.Session(Policy(crypto.key, Policy.SSRC_ANY_INBOUND, 0, profile))

    def decrypt(self, data: bytes) -> bytes:
        if self.crypto.index_bytes:  # it names the one key, and is not signed
            end = len(data) - self._tag_bytes
            data = data[: end - self.crypto.index_bytes] + data[end:]
        return self._session.unprotect(data)


class Decrypter:
    """Parses one leg's datagrams, which are plain RTP until it has a key."""

    def __init__(self) -> None:
        self._keys: list[_Key] = []  # the latest, and the one before for packets under way
        self._failures = 0

    def use(self, crypto: Crypto | None) -> None:
        if not crypto:
            self._keys = []
        elif not self._keys or self._keys[0].crypto.key != crypto.key:
            self._keys = [_Key(crypto), *self._keys[:1]]

    def parse(self, data: bytes, arrival_s: float) -> Packet | None:
        if not self._keys:
            return parse_rtp(data, arrival_s)
        for key in self._keys:
            try:
                packet = parse_rtp(key.decrypt(data), arrival_s)
            except (pylibsrtp.Error, ValueError) as error:
                if str(error) == DUPLICATE:
                    return None
                continue
            self._failures = 0
            return packet
        packet = parse_unreadable(data, arrival_s, WRONG_KEY)
        self._failures += packet is not None
        return packet if self._failures > FAILURES_IN_A_ROW else None
