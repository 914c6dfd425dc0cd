"""Refusing what a route does not know. Ignored, a misspelt `dry_run` or `approval` would do what nobody asked for."""

from functools import cached_property
from typing import Any

from fastapi import Request
from fastapi.routing import APIRoute
from pydantic import BaseModel, TypeAdapter, ValidationError

from app.http.parts import dependants
from app.http.problems import of_request
from app.kit.errors import Invalid
from app.kit.validation import FieldError, field_errors, unknown_error


class _NoFields(BaseModel):
    pass


class Strictness:
    def __init__(self, route: APIRoute) -> None:
        self.parameters = {query.alias for each in dependants(route.dependant) for query in each.query_params}
        self._shape: Any = route.body_field.field_info.annotation if route.body_field else _NoFields

    def check(self, request: Request, body: object) -> None:
        unknown = [name for name in request.query_params if name not in self.parameters]
        errors = [unknown_error(name, self.parameters, "query parameter") for name in unknown]
        if errors := errors + self._body_errors(body):
            raise Invalid.of(of_request(errors))

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self._shape)

    def _body_errors(self, body: object) -> list[FieldError]:
        try:
            if body is not None:
                self._adapter.validate_python(body, extra="forbid")
        except ValidationError as error:
            return field_errors(error.errors(), self._shape)
        return []
