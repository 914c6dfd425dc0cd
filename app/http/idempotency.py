"""The `Idempotency-Key` header. A route honours it by taking `Keyed`, and creating things under its id."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, Header, Request, Response
from fastapi.exceptions import RequestValidationError

from app.kit.errors import Refusal
from app.kit.idempotency import IdempotencyKeys, KeyedRequest
from app.kit.identity.authenticators import CurrentCaller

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


def _keys(request: Request) -> IdempotencyKeys:
    keys: IdempotencyKeys = request.app.state.services.idempotency_keys
    return keys


async def _claim(request: Request, caller: CurrentCaller, key: _Key = None) -> KeyedRequest | None:
    if key is None:
        return None
    content = [request.method, request.url.path, sorted(request.query_params.multi_items()), await request.json() or {}]
    request.state.keyed = keyed = await _keys(request).claim(caller.email, key, content)
    return keyed


Keyed = Annotated[KeyedRequest | None, Depends(_claim)]


async def settling_key(handle: Callable[[Request], Awaitable[Response]], request: Request) -> Response:
    """Records how a request that claimed a key has ended, and marks each successful reply but the first."""
    request.state.keyed = None
    try:
        response = await handle(request)
    except (Refusal, RequestValidationError) as refusal:
        uncertain = isinstance(refusal, Refusal) and refusal.status >= 500
        if request.state.keyed and not uncertain:
            await _keys(request).release(request.state.keyed)
        raise
    if request.state.keyed and not await _keys(request).answer(request.state.keyed):
        response.headers[REPLAYED_HEADER] = "true"
    return response
