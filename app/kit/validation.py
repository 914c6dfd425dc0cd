"""Pydantic's errors in plain words, each with the path of its field. They never show a value: it may be a secret."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError, ValidatorFunctionWrapHandler, WrapValidator
from pydantic_core import InitErrorDetails

from app.kit.errors import FieldError, as_sentences

Path = tuple[str | int, ...]
ErrorDetail = Mapping[str, Any]

_KEY = "[key]"  # in a location, after a key that is itself at fault
_WORDS = {
    kind: words
    for kinds, words in {
        "missing union_tag_not_found": "is required",
        "string_type": "must be text",
        "string_pattern_mismatch": "is not in the expected form",
        "int_type int_parsing int_from_float": "must be a whole number",
        "int_parsing_size": "is too large",
        "float_type float_parsing finite_number": "must be a number",
        "bool_type bool_parsing": "must be true or false",
        "list_type tuple_type set_type frozen_set_type": "must be a list",
        "dict_type model_type model_attributes_type dataclass_type": "must hold keys and values",
        "literal_error enum": "must be {expected}",
        "union_tag_invalid": "must be one of {expected_tags}",
        "greater_than": "must be more than {gt}",
        "greater_than_equal": "must be at least {ge}",
        "less_than": "must be less than {lt}",
        "less_than_equal": "must be at most {le}",
        "datetime_type datetime_parsing datetime_from_date_parsing": "must be a time, such as 2027-03-01T09:00:00Z",
        "timezone_aware": "must have an offset, such as Z or +01:00",
        "url_type url_parsing": "must be a URL",
        "url_scheme": "must be a URL with the scheme {expected_schemes}",
        "json_type": "must be JSON text",
        "json_invalid": "is not valid JSON: {error}",
        "path_not_file": "must be the path of a file",
        "value_error": "{error}",
    }.items()
    for kind in kinds.split()
}


def field_errors(details: Sequence[ErrorDetail], shape: object = None) -> list[FieldError]:
    """One for each field. `shape` is the type that was validated, which tells a union's tags from names of fields."""
    errors: dict[Path, FieldError] = {}
    for detail in details:
        path, siblings = _locate(detail["loc"], shape)
        if detail["type"].startswith("union_tag"):
            path = (*path, detail["ctx"]["discriminator"].strip("'"))
        words = _unknown(str(path[-1]), siblings) if detail["type"] == "extra_forbidden" else _words(detail)
        if path:
            words = words.removeprefix(f"{path[-1]}: ")
        if _KEY in detail["loc"]:
            words = f"this name {words}"
        errors.setdefault(path, FieldError(path, words if words.endswith((".", "?")) else f"{words}."))
    return list(errors.values())


def explain(details: Sequence[ErrorDetail], spell: Callable[[str], str] = str, *, shape: object = None) -> str:
    """Pydantic's errors about a value of the type `shape`, as one line of sentences."""
    return as_sentences(field_errors(details, shape), spell)


def unknown_error(name: str, known: Iterable[str], noun: str) -> FieldError:
    return FieldError((name,), _unknown(name, known, noun))


def reject(errors: Iterable[FieldError]) -> None:
    """For a model's validator, which could otherwise blame only the model as a whole."""
    details = [
        InitErrorDetails(type="value_error", loc=each.field, input=None, ctx={"error": ValueError(each.message)})
        for each in errors
    ]
    if details:
        raise ValidationError.from_exception_data("fields", details)


def in_words(rule: str) -> WrapValidator:
    """Follows a `pattern` in an annotation, and says what it asks for."""

    def validate(value: object, inner: ValidatorFunctionWrapHandler) -> object:
        try:
            return inner(value)
        except ValidationError as error:
            if error.errors()[0]["type"] == "string_pattern_mismatch":
                raise ValueError(rule) from None
            raise

    return WrapValidator(validate)


def _words(detail: ErrorDetail) -> str:
    kind, facts = detail["type"], detail.get("ctx", {})
    if kind.endswith(("too_short", "too_long")):
        unit = "characters" if facts.get("field_type", "Value") == "Value" else "entries"
        if "max_length" in facts:
            return f"must have at most {facts['max_length']:,} {unit}"
        return "must not be empty" if facts["min_length"] == 1 else f"must have at least {facts['min_length']} {unit}"
    words: str = _WORDS[kind].format_map(facts) if kind in _WORDS else re.sub(r"^\w+ should", "must", detail["msg"])
    return words[:400]


def _unknown(name: str, known: Iterable[str], noun: str = "field") -> str:
    nearest = get_close_matches(name[:80].lower(), list(known), n=1)
    return f"there is no such {noun}." + (f" Did you mean {nearest[0]}?" if nearest else "")


def _locate(location: Path, shape: Any) -> tuple[Path, Iterable[str]]:
    """The path without what Pydantic adds to it, and the names of the fields beside its last part."""
    path: list[str | int] = []
    fields: Mapping[str, Any] = {}
    for part in location:
        members = list(_members(shape))
        if len(members) > 1:
            shape = next((each for each in members if part in _tags(each)), None)
        elif part != _KEY:
            path.append(part)
            fields = _fields(members[0]) if members else {}
            inner = get_args(members[0]) if members else ()  # of a list or a dict
            shape = fields.get(str(part), inner[-1] if inner else None)
    return tuple(path), fields.keys()


def _members(shape: Any) -> Iterator[Any]:
    if get_origin(shape) is Annotated:
        yield from _members(get_args(shape)[0])
    elif get_origin(shape) in (Union, UnionType):
        for member in get_args(shape):
            yield from _members(member)
    elif shape not in (None, NoneType):
        yield shape


def _fields(shape: Any) -> dict[str, Any]:
    is_model = isinstance(shape, type) and issubclass(shape, BaseModel)
    return {field.alias or name: field.annotation for name, field in shape.model_fields.items()} if is_model else {}


def _tags(member: Any) -> list[object]:
    """What can name a member of a union: its class, or a value of its discriminator."""
    return [getattr(member, "__name__", None), *(tag for each in _fields(member).values() for tag in get_args(each))]
