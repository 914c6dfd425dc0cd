"""What the receiver needs to know about a kind of sender, and the rules that follow from it."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from app.senders.delivery import Claim, Delivery, is_credential_header
from app.senders.schemes import Hmac, Scheme

MAX_EVENT_CHARACTERS = 200
MAX_ID_CHARACTERS = 256


@dataclass(frozen=True)
class Header:
    name: str
    source = "header"  # as a filter's condition calls it

    def read(self, delivery: Delivery) -> str:
        return delivery.header(self.name)


@dataclass(frozen=True)
class BodyField:
    name: str  # a dotted path
    source = "payload"

    def read(self, delivery: Delivery) -> str:
        value = delivery.payload.at(self.name)
        return value if isinstance(value, str) else ""


Place = Header | BodyField


@dataclass(frozen=True)
class Actor:
    """The fields that name one account. A display name is not among them, since anyone can take it."""

    fields: tuple[str, ...]  # dotted paths
    app_suffix: str = ""  # what the sender appends to the name of an app's account

    def names(self, delivery: Delivery) -> list[str]:
        """Without regard to case, and an app's both with and without its suffix."""
        values = (delivery.payload.at(field) for field in self.fields)
        names = [str(value).casefold() for value in values if value and type(value) in (str, int)]
        return [form for name in names for form in (name, name.removesuffix(self.app_suffix))]


@dataclass(frozen=True)
class Ping:
    place: Place
    value: str


@dataclass(frozen=True)
class DeliveryKey:
    """What a redelivery has in common with the first delivery. An id in the body is recorded like one in a header."""

    suffix: str
    strategy: Literal["header", "signature"]
    header_name: str | None = None
    header_value: str | None = None

    def claim_key(self, task_id: str) -> str:
        return f"{task_id}:{self.suffix}"

    def claim(self, task_id: str, body: bytes) -> Claim:
        details = {
            "body_sha256": hashlib.sha256(body).hexdigest(),
            "body_size_bytes": len(body),
            "dedup_strategy": self.strategy,
            "delivery_header_name": self.header_name,
            "delivery_header_value": self.header_value,
        }
        return Claim(self.claim_key(task_id), task_id, details)


@dataclass(frozen=True, kw_only=True)
class Provider:
    """Of several places for the event, the id or the actor, the first that holds a value counts."""

    name: str
    scheme: Scheme
    event_in: tuple[Place, ...] = ()
    id_in: tuple[Place, ...] = ()
    actor_in: tuple[Actor, ...] = ()
    ping: Ping | None = None
    # The reply that the sender wants before it will use the URL, if the delivery asks for it.
    handshake: Callable[[Delivery], dict[str, str] | None] = lambda delivery: None
    check_content: Callable[[Delivery], None] = lambda delivery: None  # raises `BadRequest` for what it may not send
    author_in: tuple[BodyField, ...] = ()  # where an event names the app that caused it
    recipient_in: BodyField | None = None  # where it names the app that it is sent to
    issues_secret: bool = False  # the sender makes the secret, so ours is never shown
    repeats_bodies: bool = False  # it means it when it sends the same bytes again, as for an alert that still fires
    retries: bool = True  # it, or a person behind it, may send a delivery again when it has failed

    def with_replay_window(self, seconds: int) -> Self:
        """Applies the operator's window, if the provider has a timestamp and no tolerance of its own."""
        scheme = self.scheme
        if not (isinstance(scheme, Hmac) and scheme.timestamp and scheme.timestamp.tolerance_seconds is None):
            return self
        return replace(self, scheme=replace(scheme, timestamp=replace(scheme.timestamp, tolerance_seconds=seconds)))

    def new_secret(self) -> str:
        return self.scheme.new_secret()

    def check_secret(self, secret: str) -> None:
        """Raises `BadRequest` if nothing could be verified with it."""
        self.scheme.sign(b"", secret, now=0, delivery_id="")

    def verify(self, delivery: Delivery, secrets: Sequence[str], now: float) -> str | None:
        """Raises `Unauthorized` or `BadRequest` unless the sender knows one of the secrets.

        Returns the verified digest in lower-case hex, or None if the scheme signs nothing.
        """
        return self.scheme.verify(delivery, secrets, now)

    def is_ping(self, delivery: Delivery) -> bool:
        return self.ping is not None and self.ping.place.read(delivery).lower() == self.ping.value.lower()

    def is_echo(self, delivery: Delivery, filtered_on: Sequence[str]) -> bool:
        """Whether an app is being told of its own message. A filter on the author asks for those too."""
        if self.recipient_in is None or any(place.name in filtered_on for place in self.author_in):
            return False
        recipient = self.recipient_in.read(delivery)
        return bool(recipient) and any(place.read(delivery) == recipient for place in self.author_in)

    def actor(self, delivery: Delivery) -> list[str]:
        """The names of the account that caused the delivery."""
        return next(filter(None, (place.names(delivery) for place in self.actor_in)), [])

    def event(self, delivery: Delivery) -> str | None:
        for place in self.event_in:
            if name := place.read(delivery):
                return name[:MAX_EVENT_CHARACTERS].encode(errors="replace").decode()
        return None

    def identify(self, delivery: Delivery, digest: str | None, dedup_header: str | None) -> DeliveryKey | None:
        """The key to deduplicate on, or None if nothing tells a redelivery from a new delivery."""
        places = self.id_in
        if dedup_header:  # It replaces the provider's headers, even when it is absent.
            places = (Header(dedup_header), *(place for place in places if isinstance(place, BodyField)))
        for place in places:
            if value := place.read(delivery):
                stored = _storable_id(place, value)
                return DeliveryKey(f"hdr:{stored}", "header", place.name, stored)
        if digest is None or (self.repeats_bodies and not self.scheme.is_timestamped(delivery)):
            return None
        return DeliveryKey(f"sig:{digest}", "signature")

    def may_repeat_unnoticed(self, delivery: Delivery, key: DeliveryKey | None) -> bool:
        """Whether a retry could come that would not be known for a duplicate."""
        lasting = key is not None and (key.strategy == "header" or not self.scheme.is_timestamped(delivery))
        return self.retries and not lasting

    def sign(
        self, body: bytes, secret: str, *, now: float, delivery_id: str, event: str | None = None
    ) -> dict[str, str]:
        """The sender's headers for the signature, the id and the event. It leaves the content type to the caller."""
        headers = {place.name: delivery_id for place in self.id_in if isinstance(place, Header)}
        return headers | self.event_headers(event) | self.scheme.sign(body, secret, now=now, delivery_id=delivery_id)

    def event_headers(self, event: str | None) -> dict[str, str]:
        return {place.name: event for place in self.event_in if event and isinstance(place, Header)}


def _storable_id(place: Place, value: str) -> str:
    """An id that is too long, too odd or too secret to keep is replaced by its hash, which is just as distinct."""
    if len(value) <= MAX_ID_CHARACTERS and value.isprintable() and not is_credential_header(place.name):
        return value
    return "sha256:" + hashlib.sha256(value.encode(errors="surrogatepass")).hexdigest()
