"""`/metrics`."""

from collections.abc import Awaitable, Callable

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

Source = Callable[[], Awaitable[bytes]]

TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


def metrics_router(*sources: Source) -> APIRouter:
    router = APIRouter(tags=["service"])

    @router.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """For Prometheus. It takes no identity, and is never served on PUBLIC_PORT."""
        return Response(b"".join([await source() for source in sources]), media_type=TEXT_FORMAT)

    return router
