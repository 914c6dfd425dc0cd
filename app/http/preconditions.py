"""`If-Match` in a request, and `ETag` in its reply."""

from typing import Annotated

from fastapi import Depends, Header, Response

from app.kit.etags import Precondition


async def _precondition(
    if_match: Annotated[list[str] | None, Header(description="An `ETag`. If it is outdated, the reply is 412.")] = None,
) -> Precondition:
    return Precondition.of(",".join(if_match) if if_match else None)


IfMatch = Annotated[Precondition, Depends(_precondition)]


def tag(response: Response, etag: str) -> None:
    """The tag covers only what can be edited, so no cache may take it to mean that the whole reply is the same."""
    response.headers.update({"ETag": etag, "Cache-Control": "no-store"})
