"""Answering every failure of a request as a refusal."""

from collections.abc import Iterable
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from pymongo.errors import PyMongoError
from starlette.requests import ClientDisconnect

from app.kit.errors import BadRequest, FieldError, Invalid, Refusal
from app.kit.problems import outage, problem
from app.kit.validation import field_errors


class Problem(BaseModel):
    detail: str
    errors: list[FieldError] = Field([], description="Only where fields are to blame: the path of each, and why.")


PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "The request was refused."},
    503: {"model": Problem, "description": "Something that the service needs is down. Try again."},
}


def of_request(errors: Iterable[FieldError]) -> list[FieldError]:
    """Gives a subject to what is said of the body as a whole."""
    return [
        each if each.field or each.message[0].isupper() else FieldError((), f"The body {each.message}")
        for each in errors
    ]


def explain_failures(application: FastAPI) -> None:
    @application.exception_handler(Refusal)
    async def refused(_: Request, refusal: Refusal) -> Response:
        return problem(refusal)

    @application.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        details = [each | {"loc": each["loc"][1:]} for each in error.errors()]  # less "body", "query" and the like
        return problem(Invalid.of(of_request(field_errors(details))))

    @application.exception_handler(PyMongoError)
    async def database_down(_: Request, error: PyMongoError) -> Response:
        return problem(outage(error))

    @application.exception_handler(ClientDisconnect)
    async def sender_left(_: Request, __: ClientDisconnect) -> Response:
        return problem(BadRequest("The body ended early."))
