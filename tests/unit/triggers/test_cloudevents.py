import json

import pytest

from app.kit.errors import Refusal
from app.triggers.events.cloudevents import read_event

STRUCTURED = {"content-type": "application/cloudevents+json; charset=utf-8"}
BINARY = {"ce-specversion": "1.0", "ce-id": "1", "ce-source": "/ci", "ce-type": "done"}


def envelope(**fields):
    return json.dumps({"specversion": "1.0", "id": "1", "source": "/ci", "type": "done"} | fields).encode()


@pytest.mark.parametrize(
    ("body", "data"),
    [
        (envelope(), b""),
        (envelope(data="text"), b'"text"'),
        (envelope(data="text", datacontenttype="text/plain"), b"text"),
        (envelope(data_base64="e30=", traceparent="ignored"), b"{}"),
        (envelope(data="N").replace(b'"N"', b"[1.10, 12345678901234567890123]"), b"[1.10, 12345678901234567890123]"),
    ],
)
def test_the_data_arrives_as_it_was_sent(body, data):
    assert read_event(STRUCTURED, body, "owner@example.com").body == data


@pytest.mark.parametrize(
    ("headers", "body", "complaint"),
    [
        ({"content-type": "application/json"}, envelope(), "not a CloudEvent"),
        ({"content-type": "application/cloudevents-batch+json"}, b"[]", "one event at a time"),
        (STRUCTURED, b"[]", "not a CloudEvent"),
        (STRUCTURED, envelope(id=""), "id"),
        (STRUCTURED, envelope(type="a\nb"), "type"),
        (STRUCTURED, envelope(data={}, data_base64="e30="), "both"),
        (BINARY | {"ce-source": ""}, b"{}", "source"),
        (BINARY, b"{", "not valid JSON"),
    ],
)
def test_a_malformed_event_is_refused_with_its_cause(headers, body, complaint):
    with pytest.raises(Refusal, match=complaint):
        read_event(headers, body, "owner@example.com")


def test_nobody_can_use_up_the_id_of_another_owners_event():
    first, same, other = (read_event(BINARY, b"", f"{name}@example.com").key for name in ("owner", "Owner", "other"))
    assert first == same != other
