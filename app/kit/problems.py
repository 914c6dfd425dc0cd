"""A refusal as `{"detail": "<sentences>"}`, the one form that the CAIPE UI shows, with any `errors` by field."""

from dataclasses import asdict

import structlog
from pymongo.errors import PyMongoError
from starlette.responses import JSONResponse, Response

from app.kit.errors import Refusal, Unavailable

log = structlog.get_logger()

MOST_ERRORS = 100


def problem(refusal: Refusal) -> Response:
    errors = [asdict(each.alone()) for each in refusal.errors[:MOST_ERRORS]]
    body = {"detail": str(refusal), "errors": errors} if errors else {"detail": str(refusal)}
    return JSONResponse(body, refusal.status, refusal.headers)


def outage(error: PyMongoError) -> Unavailable:
    log.warning("mongodb_unavailable", error=type(error).__name__)
    return Unavailable("MongoDB is unavailable. Try again shortly.")
