"""The signatures that Twilio and Genesys put on their upgrade requests."""

import base64
import hmac
import re
from collections.abc import Mapping

GENESYS_COMPONENTS = {
    "@request-target",
    "@authority",
    "audiohook-organization-id",
    "audiohook-session-id",
    "audiohook-correlation-id",
    "x-api-key",
}
GENESYS_AGE_S = 10


def same(given: str, expected: str) -> bool:
    """In constant time. An empty secret matches nothing."""
    return bool(expected) and hmac.compare_digest(_bytes(given), _bytes(expected))


def twilio_signed(signature: str, url: str, auth_token: str) -> bool:
    key = _bytes(auth_token)
    return bool(key) and any(same(signature, _sign(key, form, "sha1")) for form in (url, f"{url}/"))


def genesys_signed(
    headers: Mapping[str, str], target: str, authority: str, secret: bytes, now: float
) -> bool:
    """`headers` must find lower-case names."""
    label, _, parameters = headers.get("signature-input", "").partition("=")
    listed, _, rest = parameters.partition(")")
    names = re.findall(r'"([^"]+)"', listed)
    times = dict(re.findall(r";(created|expires)=(\d{1,12})", rest))
    fresh = abs(now - int(times.get("created", 0))) <= GENESYS_AGE_S and now <= int(
        times.get("expires", now + 1)
    )
    derived = {"@request-target": target, "@authority": authority}
    lines = [f'"{name}": {derived.get(name) or headers.get(name, "")}' for name in names]
    signature = _sign(secret, "\n".join([*lines, f'"@signature-params": {parameters}']), "sha256")
    matches = same(headers.get("signature", ""), f"{label}=:{signature}:")
    return bool(secret) and fresh and GENESYS_COMPONENTS.issubset(names) and matches


def _sign(key: bytes, text: str, digest: str) -> str:
    return base64.b64encode(hmac.digest(key, _bytes(text), digest)).decode()


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
