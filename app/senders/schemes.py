"""The ways in which a sender proves that it knows the secret, and that its request is recent."""

import base64
import hmac
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import product
from secrets import token_bytes, token_urlsafe
from typing import Literal

from app.kit.errors import BadRequest, Refusal, Unauthorized
from app.senders.delivery import Delivery

_SECRET_BYTES = 32
_WHSEC = "whsec_"


@dataclass(frozen=True, kw_only=True)
class Timestamp:
    """Unix seconds that the sender signs along with the body, so that a captured request goes stale."""

    header: str
    template: str  # the signed bytes, with `{timestamp}`, `{body}` and perhaps `{id}`
    tolerance_seconds: int | None = None  # None leaves it to the operator's replay window; zero checks no age
    # Unless it is always required, a timestamp is ignored where there is no tolerance to hold it to.
    required: Literal["always", "with_tolerance", "never"] = "always"
    entry: str | None = None  # where the header is a comma-separated list, the prefix of the timestamp's entry
    iso: bool = False  # it may also be an ISO 8601 time, which is in UTC unless it says otherwise
    when_garbled: type[Refusal] = BadRequest

    @property
    def expected(self) -> bool:
        return self.required == "always" or (self.required == "with_tolerance" and bool(self.tolerance_seconds))

    def read(self, delivery: Delivery) -> str:
        """The timestamp as it was sent, which is empty if it is absent or ignored."""
        if not (self.expected or self.tolerance_seconds):
            return ""
        value = delivery.header(self.header)
        return next(iter(_entries(value, ",", [self.entry])), "") if self.entry else value

    def check(self, delivery: Delivery, now: float) -> str:
        stamp = self.read(delivery)
        if not stamp:
            if self.expected or self._moved_into(delivery.payload.body):
                raise Unauthorized(f"The timestamp in the {self.header} header is missing.")
            return ""
        age = now - self._seconds(stamp)
        if not math.isfinite(age):
            forms = "a number of Unix seconds" + " or an ISO 8601 time" * self.iso
            raise self.when_garbled(f"The timestamp in the {self.header} header must be {forms}.")
        if self.tolerance_seconds and abs(age) > self.tolerance_seconds:
            raise Unauthorized(
                f"The timestamp in the {self.header} header is more than {self.tolerance_seconds} seconds from now."
            )
        return stamp

    def _seconds(self, stamp: str) -> float:
        with suppress(ValueError):
            return float(stamp)
        if self.iso:
            with suppress(ValueError):
                moment = datetime.fromisoformat(stamp)
                return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        return math.nan

    def _moved_into(self, body: bytes) -> bool:
        """A stale request would verify again if its optional timestamp were made the start of its body."""
        before, found, after = self.template.partition("{body}")[0].encode().partition(b"{timestamp}")
        pattern = re.escape(before) + rb"\d{10}(\.\d+)?" + re.escape(after)
        return bool(self.tolerance_seconds and found and re.match(pattern, body))


@dataclass(frozen=True, kw_only=True)
class Hmac:
    """A keyed digest of the body, in a header."""

    header: str
    prefixes: tuple[str, ...] = ("",)  # what comes before a digest; a header with a single digest may leave it out
    separator: str | None = None  # if the header can hold several digests, of which one must match
    algorithm: Literal["sha1", "sha256", "sha512"] = "sha256"
    encoding: Literal["hex", "base64"] = "hex"
    template: str = "{body}"  # the signed bytes when there is no timestamp
    timestamp: Timestamp | None = None
    id_header: str | None = None  # it fills `{id}` in a template
    whsec: bool = False  # the secret is `whsec_` and the key in base64, rather than the key itself
    secret_prefix: str = ""  # what a new secret starts with, as part of the key

    def new_secret(self) -> str:
        if self.whsec:
            return _WHSEC + base64.b64encode(token_bytes(_SECRET_BYTES)).decode()
        return self.secret_prefix + token_urlsafe(_SECRET_BYTES)

    def is_timestamped(self, delivery: Delivery) -> bool:
        return bool(self.timestamp and self.timestamp.read(delivery))

    def verify(self, delivery: Delivery, secrets: Sequence[str], now: float) -> str:
        stamp = self.timestamp.check(delivery, now) if self.timestamp else ""
        delivery_id = _required(delivery, self.id_header) if self.id_header else ""
        offered = self._digests_in(_required(delivery, self.header))
        for key, body in product(filter(None, map(self._key, secrets)), delivery.signable_bodies):
            digest = self._digest(key, body, stamp, delivery_id)
            expected = self._comparable(self._spell(digest))
            if any(hmac.compare_digest(expected, candidate) for candidate in offered):
                return digest.hex()
        raise Unauthorized(f"The signature in the {self.header} header does not match the secret and the body.")

    def sign(self, body: bytes, secret: str, *, now: float, delivery_id: str) -> dict[str, str]:
        key = self._key(secret)
        if not key:
            raise BadRequest(f"The secret must be {f'{_WHSEC} and a key in base64' if self.whsec else 'given'}.")
        timestamp = self.timestamp if self.timestamp and self.timestamp.expected else None
        stamp = str(int(now)) if timestamp else ""
        headers = {self.header: self.prefixes[0] + self._spell(self._digest(key, body, stamp, delivery_id))}
        if timestamp:
            headers[timestamp.header] = f"{timestamp.entry}{stamp},{headers[self.header]}" if timestamp.entry else stamp
        if self.id_header:
            headers[self.id_header] = delivery_id
        return headers

    def _key(self, secret: str) -> bytes:
        """Empty if the secret cannot serve as a key."""
        if not self.whsec:
            return _secret_bytes(secret)
        encoded = secret.removeprefix(_WHSEC)
        with suppress(ValueError):
            return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
        return b""

    def _digest(self, key: bytes, body: bytes, stamp: str, delivery_id: str) -> bytes:
        template = self.timestamp.template if self.timestamp and stamp else self.template
        before, after = (
            part.replace(b"{timestamp}", _wire_bytes(stamp)).replace(b"{id}", _wire_bytes(delivery_id))
            for part in template.encode().split(b"{body}", 1)
        )
        mac = hmac.new(key, before, self.algorithm)
        mac.update(body)
        mac.update(after)
        return mac.digest()

    def _digests_in(self, value: str) -> list[bytes]:
        digests = _entries(value, self.separator, self.prefixes)
        if not digests and self.separator is None:
            digests = [value]
        return [self._comparable(digest) for digest in digests]

    def _spell(self, digest: bytes) -> str:
        return digest.hex() if self.encoding == "hex" else base64.b64encode(digest).decode()

    def _comparable(self, spelt: str) -> bytes:
        return _wire_bytes(spelt).lower() if self.encoding == "hex" else _wire_bytes(spelt).rstrip(b"=")


@dataclass(frozen=True, kw_only=True)
class Token:
    """The secret itself, in a header. Nothing is signed."""

    header: str
    prefix: str = ""

    def new_secret(self) -> str:
        return token_urlsafe(_SECRET_BYTES)

    def is_timestamped(self, delivery: Delivery) -> bool:
        return False

    def verify(self, delivery: Delivery, secrets: Sequence[str], now: float) -> None:
        offered = _entries(_required(delivery, self.header), None, [self.prefix])
        for secret in filter(None, secrets):
            if any(hmac.compare_digest(_secret_bytes(secret), _wire_bytes(token)) for token in offered):
                return
        raise Unauthorized(f"The {self.header} header must hold {self.prefix}<secret>, and does not match.")

    def sign(self, body: bytes, secret: str, *, now: float, delivery_id: str) -> dict[str, str]:
        return {self.header: self.prefix + secret}


@dataclass(frozen=True)
class SignatureOrToken:
    """A sender that may use either or both, each with its own secret, of which a task holds one."""

    signature: Hmac
    token: Token

    def new_secret(self) -> str:
        return self.token.new_secret()

    def is_timestamped(self, delivery: Delivery) -> bool:
        return self.signature.is_timestamped(delivery)

    def verify(self, delivery: Delivery, secrets: Sequence[str], now: float) -> str | None:
        if delivery.header(self.signature.header):
            try:
                return self.signature.verify(delivery, secrets, now)
            except Refusal:
                if not delivery.header(self.token.header):
                    raise
        self.token.verify(delivery, secrets, now)
        return None

    def sign(self, body: bytes, secret: str, *, now: float, delivery_id: str) -> dict[str, str]:
        scheme = self.signature if secret.startswith(_WHSEC) else self.token
        return scheme.sign(body, secret, now=now, delivery_id=delivery_id)


Scheme = Hmac | Token | SignatureOrToken


def _required(delivery: Delivery, header: str) -> str:
    if value := delivery.header(header):
        return value
    raise Unauthorized(f"The {header} header is missing.")


def _entries(value: str, separator: str | None, prefixes: Sequence[str]) -> list[str]:
    """What follows the prefix, in each entry that has one in any letter case."""
    entries = [entry.strip(" \t") for entry in value.split(separator)] if separator else [value]
    return [
        entry[len(prefix) :].lstrip(" \t")
        for entry in entries
        for prefix in prefixes
        if entry[: len(prefix)].lower() == prefix.lower()
    ]


def _wire_bytes(header_value: str) -> bytes:
    return header_value.encode("latin-1", "backslashreplace")


def _secret_bytes(secret: str) -> bytes:
    return secret.encode(errors="surrogatepass")
