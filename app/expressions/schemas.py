"""Applying JSON Schemas. Only the sandbox's child processes import this."""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import extend, validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from app.expressions.messages import short


def flaw_in(schema: Any) -> str | None:
    """Why it is not a schema that can be applied."""
    if not isinstance(schema.get("$schema", ""), str):
        return "$schema must be a string."
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
        root = Resource.from_contents(schema, DRAFT202012)
        _check_references(root, Registry().resolver_with_root(root))
    except SchemaError as error:
        return _in_words(error)
    except (Unresolvable, ValueError):
        return "each $ref must point inside the schema. None is fetched."
    return None


def misfit(schema: Any, data: Any) -> str | None:
    # Without a registry of our own, the library would fetch a remote $ref.
    validator = _with_exact_multiples(validator_for(schema, Draft202012Validator))(schema, registry=Registry())
    error = best_match(validator.iter_errors(data))
    return _in_words(error) if error else None


def _in_words(error: SchemaError | ValidationError) -> str:
    return f"at {short(error.json_path)}, {short(error.message)}."


def _check_references(resource: Resource[Any], resolver: Any) -> None:
    for keyword in ("$ref", "$dynamicRef"):
        if isinstance(resource.contents, dict) and keyword in resource.contents:
            resolver.lookup(resource.contents[keyword])
    for inner in resource.subresources():
        _check_references(inner, resolver.in_subresource(inner))


@cache
def _with_exact_multiples(dialect: type) -> Any:
    return extend(dialect, {"multipleOf": _multiple_of})  # type: ignore[no-untyped-call]


def _multiple_of(validator: Any, step: float, value: Any, _schema: Any) -> Iterator[ValidationError]:
    """The library divides floats, by which 19.99 is no multiple of 0.01."""
    if not validator.is_type(value, "number"):
        return
    if not abs(value) < math.inf or Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")
