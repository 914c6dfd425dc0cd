"""Routes that give what a run has produced: as a stream, call by call, or as a report."""

from collections.abc import AsyncIterator
from contextlib import nullcontext, suppress
from datetime import datetime
from functools import partial
from time import monotonic
from typing import Annotated, Any, Literal, Self
from urllib.parse import quote

from fastapi import Depends, Header, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from app.agents.tools.grants import Grant
from app.agents.usage import Usage
from app.control.runs import RunControl
from app.definitions.tasks.store import RECENT_SECONDS
from app.http.dependencies import CurrentCaller, Part
from app.http.routing import json_router
from app.http.serving import Stopping
from app.kit.errors import Refusal
from app.kit.identity.authenticators import Authenticator
from app.kit.storage.mongo import OUTAGE
from app.kit.validation import in_words
from app.ops.reports.outline import MOST_CALLS, item_outline
from app.ops.reports.reporter import Reporter, ReportFormat
from app.runs.journal import CallState, JournalEntry, json_value
from app.runs.live.events import POSITION_PATTERN, Position
from app.runs.live.feeds import Feeds
from app.runs.live.follower import Follower
from app.runs.models import Run
from app.runs.storage.store import RunStore

router = json_router("runs")

FILE_TYPES = {"markdown": ("text/markdown", "md"), "pdf": ("application/pdf", "pdf")}
EVENT_STREAM = "text/event-stream"
EVENT = {
    "type": "object",
    "description": "One event of the stream.",
    "required": ["event", "data"],
    "properties": {
        "event": {"enum": ["state", "attempt", "text", "tool_start", "tool_end", "warning", "items", "end"]},
        "data": {"type": "string", "contentMediaType": "application/json"},
        "id": {"type": "string", "description": "For Last-Event-ID."},
    },
}
LastEventId = Annotated[
    str,
    Header(pattern=POSITION_PATTERN, description="Go on after this event."),
    in_words("must be the id of one of this stream's events"),
]


class CallView(BaseModel):
    id: str
    step: int = Field(description="The step's index.")
    item: int | None = Field(None, description="The item's index, in a step with `for_each`.")
    attempt: int = Field(description="The attempt's index among all of the run's, or of its item's.")
    kind: Literal["model", "tool", "agent"] = Field(description="`agent` for a remote one, or a model without tools.")
    state: CallState = Field(description="How the call ended, or what a call to a tool waits for.")
    started_at: datetime
    finished_at: datetime | None = None
    tool: str | None = Field(None, description="The server's name, a dot and the tool's.")
    arguments: Any = Field(None, description="A tool's, as the model gave them.")
    grant: Grant | None = Field(None, description="Under which a tool was called. Null if none allows it.")
    result: str | None = Field(None, description="What was answered, or had been when the call ended, or the error.")
    cut: bool = Field(False, description="Only the beginning of the result was kept.")
    resolved_by: str | None = Field(None, description="Who said what had become of a write with an unknown outcome.")
    usage: Usage | None = Field(None, description="Of a call to a model.")

    @classmethod
    def of(cls, entry: JournalEntry) -> Self:
        return cls(**vars(entry) | {"arguments": entry.arguments and json_value(entry.arguments)})


async def _following(
    caller: CurrentCaller,
    feeds: Part[Feeds],
    follow: Annotated[bool, Query(description="With false, the stream closes after what there is so far.")] = True,
) -> AsyncIterator[bool]:
    with feeds.admit(caller.email.lower()) if follow else nullcontext():
        yield follow


async def _while_readable(
    frames: AsyncIterator[str], request: Request, run: Run, control: RunControl
) -> AsyncIterator[str]:
    """The reader's token can expire, and the task can leave their team, while nothing happens to the run."""
    authenticate: Authenticator = request.app.state.authenticate
    checked_at = monotonic()
    with suppress(Refusal):  # whoever may still read it asks again, with a new token
        async for frame in frames:
            if monotonic() - checked_at > RECENT_SECONDS:
                with suppress(*OUTAGE):
                    await control.require_readable(run, await authenticate(request))
                checked_at = monotonic()
            yield frame


@router.get(
    "/runs/{run_id}/events",
    response_class=StreamingResponse,
    responses={200: {"description": "Server-sent events.", "content": {EVENT_STREAM: {"schema": EVENT}}}},
)
async def follow_run(
    run_id: str,
    request: Request,
    caller: CurrentCaller,
    control: Part[RunControl],
    feeds: Part[Feeds],
    stopping: Part[Stopping],
    follow: Annotated[bool, Depends(_following)],
    last_event_id: LastEventId = "",
) -> StreamingResponse:
    """The run from its start: `state`, `attempt`, `text`, `tool_start`, `tool_end`, `warning`, `items`, then `end`."""
    run = await control.readable(run_id, caller)
    position = Position.parse(last_event_id) if last_event_id else Position()
    follower = Follower(feeds, partial(control.readable, caller=caller), run, position)
    frames = _while_readable(follower.frames(stopping), request, run, control)
    return StreamingResponse(
        frames if follow else ["".join(await follower.frames_so_far())],
        media_type=EVENT_STREAM,
        headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"},  # nginx would hold the events back
    )


@router.get("/runs/{run_id}/calls")
async def list_calls(
    run_id: str,
    caller: CurrentCaller,
    control: Part[RunControl],
    runs: Part[RunStore],
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
    cursor: Annotated[str | None, Query(description="The id of the last call on the page before.")] = None,
) -> list[CallView]:
    """The run's calls to models, tools and agents, in order, each with its whole result."""
    run = await control.readable(run_id, caller)
    return [CallView.of(entry) for entry in await runs.journal.calls(run, cursor, limit)]


@router.get(
    "/runs/{run_id}/report",
    response_class=Response,
    responses={200: {"content": {media_type: {"schema": {"type": "string"}} for media_type, _ in FILE_TYPES.values()}}},
)
async def get_report(
    run_id: str,
    caller: CurrentCaller,
    control: Part[RunControl],
    runs: Part[RunStore],
    reporter: Part[Reporter],
    form: Annotated[ReportFormat, Query(alias="format")] = "markdown",
) -> Response:
    """The run's result, inputs, steps, attempts and decisions as they stand, as a file."""
    run = await control.readable(run_id, caller)
    media_type, extension = FILE_TYPES[form]
    headers = {
        "Content-Disposition": f'attachment; filename="run-{quote(run.run_id, safe="")}.{extension}"',
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }
    details = await runs.journal.calls(run, limit=MOST_CALLS + 1)
    items = {
        index: [block async for item in runs.items.each(run, index) for block in item_outline(item)]
        for index, step in enumerate(run.steps)
        if step.items
    }
    report = await reporter.render(run, await runs.journal.read(run), form, details, items)
    return Response(report, headers=headers, media_type=media_type)
