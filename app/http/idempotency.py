"""The `Idempotency-Key` header. A route honours it by taking `Keyed`, and creating things under its id."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, Header, Request, Response
from fastapi.exceptions import RequestValidationError

from app.http.dependencies import CurrentCaller, Part
from app.kit.errors import Refusal
from app.kit.idempotency import IdempotencyKeys, KeyedRequest

REPLAYED_HEADER = "Idempotent-Replayed"

_Key = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="Such as a UUID. For a day, the same request with the same key gives the first result.",
    ),
]


async def _claim(
    request: Request, caller: CurrentCaller, keys: Part[IdempotencyKeys], key: _Key = None
) -> KeyedRequest | None:
    if key is None:
        return None
    content = [request.method, request.url.path, sorted(request.query_params.multi_items()), await request.json() or {}]
    keyed = await keys.claim(caller.email, key, content)
    request.state.keys, request.state.keyed = keys, keyed
    return keyed


Keyed = Annotated[KeyedRequest | None, Depends(_claim)]


async def finishing_key(handle: Callable[[Request], Awaitable[Response]], request: Request) -> Response:
    """Records how a request that claimed a key has ended, and marks each successful reply but the first."""
    request.state.keyed = None
    try:
        response = await handle(request)
    except (Refusal, RequestValidationError) as refusal:
        uncertain = isinstance(refusal, Refusal) and refusal.status >= 500
        if request.state.keyed and not uncertain:
            await request.state.keys.release(request.state.keyed)
        raise
    if request.state.keyed and not await request.state.keys.answer(request.state.keyed):
        response.headers[REPLAYED_HEADER] = "true"
    return response
