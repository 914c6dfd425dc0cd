"""Reading a CloudEvent 1.0 from an HTTP request, in structured or binary mode."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal
from urllib.parse import unquote

import msgspec
from pydantic import Base64Bytes, BaseModel, Field, StringConstraints, ValidationError

from app.kit.bodies import parse_json
from app.kit.errors import BadRequest
from app.kit.fields import EventType
from app.kit.validation import explain
from app.runs.events import Event
from app.senders.content_types import media_type

STRUCTURED = "application/cloudevents+json"
JSON = "application/json"

_Attribute = Annotated[str, StringConstraints(min_length=1, max_length=1000)]


class CloudEvent(BaseModel):
    """Other attributes are allowed, and ignored."""

    specversion: Literal["1.0"]
    id: _Attribute = Field(description="With `source`, it tells a redelivery from a new event.")
    source: _Attribute
    type: EventType
    datacontenttype: _Attribute | None = None
    data: Any = None
    data_base64: Base64Bytes | None = None


def read_event(headers: Mapping[str, str], body: bytes, owner: str) -> Event:
    content_type = headers.get("content-type", JSON)
    if media_type(content_type) == STRUCTURED:
        given = _checked(parse_json(body))
        data = _data(given, body)
    elif media_type(content_type).startswith("application/cloudevents"):
        raise BadRequest(f"Send one event at a time, as {STRUCTURED} or in binary mode.")
    elif "ce-specversion" in headers:
        named = {name: headers.get(f"ce-{name}", "") for name in ("specversion", "id", "source", "type")}
        given = _checked({name: unquote(value) for name, value in named.items()} | {"datacontenttype": content_type})
        data = body
    else:
        raise BadRequest(f"This is not a CloudEvent. Send it as {STRUCTURED}, or its attributes in ce- headers.")
    content_type = given.datacontenttype or JSON
    if data and _is_json(content_type):
        parse_json(data)
    return Event(owner.lower(), given.source, given.id, given.type, data, content_type)


def _checked(attributes: object) -> CloudEvent:
    try:
        return CloudEvent.model_validate(attributes)
    except ValidationError as error:
        raise BadRequest(f"This is not a CloudEvent: {explain(error.errors())}") from None


def _data(given: CloudEvent, body: bytes) -> bytes:
    if given.data_base64 is not None:
        if given.data is not None:
            raise BadRequest("This is not a CloudEvent: it has both data and data_base64.")
        return given.data_base64
    if given.data is None:
        return b""
    if isinstance(given.data, str) and not _is_json(given.datacontenttype or JSON):
        return given.data.encode()
    # The sender's own text, so that no number changes on its way to the agent.
    return bytes(msgspec.json.decode(body.decode("utf-8-sig"), type=dict[str, msgspec.Raw])["data"])


def _is_json(content_type: str) -> bool:
    return media_type(content_type).endswith(("/json", "+json"))
