"""Every failure as `{"detail": "<sentences>"}`, the one form that the CAIPE UI shows, with any `errors` by field."""

from collections.abc import Iterable
from dataclasses import asdict

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pymongo.errors import PyMongoError
from starlette.requests import ClientDisconnect

from app.errors import BadRequest, Invalid, Refusal, Unavailable
from app.validation import FieldError, field_errors

log = structlog.get_logger()

MOST_ERRORS = 100


def problem(refusal: Refusal) -> Response:
    errors = [asdict(each.alone()) for each in refusal.errors[:MOST_ERRORS]]
    body = {"detail": str(refusal), "errors": errors} if errors else {"detail": str(refusal)}
    return JSONResponse(body, refusal.status, refusal.headers)


def of_request(errors: Iterable[FieldError]) -> list[FieldError]:
    """Gives a subject to what is said of the body as a whole."""
    return [
        each if each.field or each.message[0].isupper() else FieldError((), f"The body {each.message}")
        for each in errors
    ]


def outage(error: PyMongoError) -> Unavailable:
    log.warning("mongodb_unavailable", error=type(error).__name__)
    return Unavailable("MongoDB is unavailable. Try again shortly.")


def explain_failures(application: FastAPI) -> None:
    @application.exception_handler(Refusal)
    async def refused(_: Request, refusal: Refusal) -> Response:
        return problem(refusal)

    @application.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        findings = [each | {"loc": each["loc"][1:]} for each in error.errors()]  # less "body", "query" and the like
        return problem(Invalid.of(of_request(field_errors(findings))))

    @application.exception_handler(PyMongoError)
    async def database_down(_: Request, error: PyMongoError) -> Response:
        return problem(outage(error))

    @application.exception_handler(ClientDisconnect)
    async def sender_left(_: Request, __: ClientDisconnect) -> Response:
        return problem(BadRequest("The body ended early."))
