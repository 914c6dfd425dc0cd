"""Applying JSON Schemas. One that could be slow is applied only in the sandbox's child processes."""

import math
import re
from collections.abc import Iterator
from copy import deepcopy
from fractions import Fraction
from typing import Any

import regex  # type: ignore[import-untyped]
from jsonschema import (
    Draft4Validator,
    Draft6Validator,
    Draft7Validator,
    Draft201909Validator,
    Draft202012Validator,
    SchemaError,
    ValidationError,
)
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
        dialect: Any = validator_for(schema, _DEFAULT_DIALECT)
        dialect.check_schema(schema, format_checker=dialect.FORMAT_CHECKER)
        root = Resource.from_contents(schema, DRAFT202012)
        _check_parts(root, Registry().resolver_with_root(root))
    except SchemaError as error:
        return _in_words(error)
    except re.error as error:
        return f"a key of patternProperties is not a regular expression that Python reads: {short(error.msg)}."
    except (Unresolvable, ValueError):
        return "each $ref must point inside the schema. None is fetched."
    return None


def misfit(schema: Any, data: Any) -> str | None:
    # Without a registry of our own, the library would fetch a remote $ref.
    validator = validator_for(schema, _DEFAULT_DIALECT)(schema, registry=Registry())
    error = best_match(validator.iter_errors(data))
    return _in_words(error) if error else None


def _in_words(error: SchemaError | ValidationError) -> str:
    return f"at {short(error.json_path)}, {short(error.message)}."


def _check_parts(resource: Resource[Any], resolver: Any) -> None:
    schema = resource.contents if isinstance(resource.contents, dict) else {}
    for keyword in schema.keys() & {"$ref", "$dynamicRef"}:
        resolver.lookup(schema[keyword])
    for pattern in schema.get("patternProperties", ()):
        re.compile(pattern)  # the library applies these itself, in several keywords
    for inner in resource.subresources():
        _check_parts(inner, resolver.in_subresource(inner))


def _extended(dialect: Any) -> Any:
    formats = deepcopy(dialect.FORMAT_CHECKER)
    formats.checks("regex", raises=regex.error)(lambda text: not isinstance(text, str) or regex.compile(text))
    keywords = {"multipleOf": _multiple_of, "pattern": _pattern}
    # With a version, it is also the class that the library picks at each inner $schema.
    return extend(dialect, keywords, dialect.__name__, format_checker=formats)  # type: ignore[no-untyped-call]


def _pattern(validator: Any, pattern: str, value: Any, _schema: Any) -> Iterator[ValidationError]:
    r"""The library uses `re`, which lacks the \p{L} and (?<name>...) of schemas from JavaScript and Go."""
    if validator.is_type(value, "string") and not regex.search(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _multiple_of(validator: Any, step: float, value: Any, _schema: Any) -> Iterator[ValidationError]:
    """The library divides floats, by which 19.99 is no multiple of 0.01."""
    if not validator.is_type(value, "number"):
        return
    if not abs(value) < math.inf or Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")


for _earlier in (Draft4Validator, Draft6Validator, Draft7Validator, Draft201909Validator):
    _extended(_earlier)
_DEFAULT_DIALECT = _extended(Draft202012Validator)
