"""The route that streams a run."""

from collections.abc import AsyncIterator
from contextlib import nullcontext
from functools import partial
from typing import Annotated

from fastapi import Depends, Header, Query
from fastapi.responses import StreamingResponse

from app.control.runs import RunControl
from app.http.dependencies import CurrentCaller
from app.http.parts import Part
from app.http.routing import json_router
from app.http.serving import Stopping
from app.kit.validation import in_words
from app.runs.live.events import POSITION_PATTERN, Position
from app.runs.live.feeds import Feeds
from app.runs.live.follower import Follower

router = json_router("runs")

EVENT_STREAM = "text/event-stream"
EVENT = {
    "type": "object",
    "description": "One event of the stream.",
    "required": ["event", "data"],
    "properties": {
        "event": {"enum": ["state", "attempt", "text", "tool_start", "tool_end", "warning", "end"]},
        "data": {"type": "string", "contentMediaType": "application/json"},
        "id": {"type": "string", "description": "For Last-Event-ID."},
    },
}
LastEventId = Annotated[
    str,
    Header(pattern=POSITION_PATTERN, description="Go on after this event."),
    in_words("must be the id of one of this stream's events"),
]


async def _following(
    caller: CurrentCaller,
    feeds: Part[Feeds],
    follow: Annotated[bool, Query(description="With false, the stream closes after what there is so far.")] = True,
) -> AsyncIterator[bool]:
    with feeds.admit(caller.email.lower()) if follow else nullcontext():
        yield follow


@router.get(
    "/runs/{run_id}/events",
    response_class=StreamingResponse,
    responses={200: {"description": "Server-sent events.", "content": {EVENT_STREAM: {"schema": EVENT}}}},
)
async def follow_run(
    run_id: str,
    caller: CurrentCaller,
    control: Part[RunControl],
    feeds: Part[Feeds],
    stopping: Part[Stopping],
    follow: Annotated[bool, Depends(_following)],
    last_event_id: LastEventId = "",
) -> StreamingResponse:
    """The run from its beginning: `state`, `attempt`, `text`, `tool_start`, `tool_end` and `warning`, then `end`."""
    run = await control.readable(run_id, caller)
    position = Position.parse(last_event_id) if last_event_id else Position()
    follower = Follower(feeds, partial(control.readable, caller=caller), run, position)
    return StreamingResponse(
        follower.frames(stopping) if follow else ["".join(await follower.frames_so_far())],
        media_type=EVENT_STREAM,
        headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"},  # nginx would hold the events back
    )
