"""Every failure as `{"detail": "<a sentence>"}`, the one form that the CAIPE UI shows."""

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pymongo.errors import PyMongoError
from starlette.requests import ClientDisconnect

from app.errors import BadRequest, Invalid, Refusal, Unavailable, explain

log = structlog.get_logger()


def problem(refusal: Refusal) -> Response:
    return JSONResponse({"detail": str(refusal)}, refusal.status, refusal.headers)


def outage(error: PyMongoError) -> Unavailable:
    log.warning("mongodb_unavailable", error=type(error).__name__)
    return Unavailable("MongoDB is unavailable. Try again shortly.")


def explain_failures(application: FastAPI) -> None:
    @application.exception_handler(Refusal)
    async def refused(_: Request, refusal: Refusal) -> Response:
        return problem(refusal)

    @application.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        return problem(Invalid(explain([each | {"loc": each["loc"][1:] or each["loc"]} for each in error.errors()])))

    @application.exception_handler(PyMongoError)
    async def database_down(_: Request, error: PyMongoError) -> Response:
        return problem(outage(error))

    @application.exception_handler(ClientDisconnect)
    async def sender_left(_: Request, __: ClientDisconnect) -> Response:
        return problem(BadRequest("The body ended early."))
