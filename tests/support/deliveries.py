import json

from app.senders.delivery import Delivery
from app.senders.payload import Payload

NOW = 1_800_000_000
SECRET = "example-secret"
BODY = b'{"action":"opened"}'


def delivery(headers=None, body=BODY, content_type="application/json"):
    """A body that is not bytes is sent as JSON."""
    raw = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Delivery({name.lower(): value for name, value in (headers or {}).items()}, Payload(raw, content_type))


def was_parsed(received):
    return "data" in vars(received.payload)
