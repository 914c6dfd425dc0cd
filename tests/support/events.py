"""Sending CloudEvents, and the definitions that listen for them."""

import json
import uuid

STRUCTURED = {"Content-Type": "application/cloudevents+json"}


def on(event_type, **fields):
    return {"type": "event", "event_type": event_type} | fields


def wait_step(event_type, value, path="review.id", timeout_seconds=600):
    correlation = {"path": path, "value": value}
    return {"wait_for": {"event_type": event_type, "correlation": correlation, "timeout_seconds": timeout_seconds}}


async def send(user, event_type, data, **attributes):
    event = {"specversion": "1.0", "id": str(uuid.uuid4()), "source": "/tests", "type": event_type, "data": data}
    return await user.request("POST", "/events", content=json.dumps(event | attributes), headers=STRUCTURED)


async def emit(user, event_type, data, **attributes):
    """The outcome for each task, by its id."""
    reply = await send(user, event_type, data, **attributes)
    assert reply.status_code == 202, reply.text
    return {each["task_id"]: each for each in reply.json()["tasks"]}
