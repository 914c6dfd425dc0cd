"""What routes read from a request: who sent it, and what they expect."""

from typing import Annotated

from fastapi import Depends, Header, Query, Request, Response

from app.definitions.tasks.store import TaskStore
from app.kit.etags import Precondition
from app.kit.identity.authenticators import Authenticator
from app.kit.identity.caller import Caller


async def current_caller(request: Request) -> Caller:
    """Worked out once for each request."""
    caller: Caller | None = getattr(request.state, "caller", None)
    if caller is None:
        authenticate: Authenticator = request.app.state.authenticate
        tasks: TaskStore = request.app.state.parts[TaskStore]
        await tasks.require_own_subject(caller := await authenticate(request))
        request.state.caller = caller
    return caller


async def _precondition(
    if_match: Annotated[list[str] | None, Header(description="An `ETag`. If it is outdated, the reply is 412.")] = None,
) -> Precondition:
    return Precondition.of(",".join(if_match) if if_match else None)


def tag(response: Response, etag: str) -> None:
    """The tag covers only what can be edited, so no cache may take it to mean that the whole reply is the same."""
    response.headers.update({"ETag": etag, "Cache-Control": "no-store"})


CurrentCaller = Annotated[Caller, Depends(current_caller)]
IfMatch = Annotated[Precondition, Depends(_precondition)]
Mine = Annotated[bool, Query(description="For an admin: only their own.")]
