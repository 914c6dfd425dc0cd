"""What the console's own routes share."""

from fastapi import APIRouter

from app.http.routing import JsonRoute


class _Route(JsonRoute):
    def is_audited(self) -> bool:
        """Whatever changes a task or a run goes through the REST API, and is recorded there."""
        return False


def console_router() -> APIRouter:
    return APIRouter(prefix="/api", route_class=_Route)
