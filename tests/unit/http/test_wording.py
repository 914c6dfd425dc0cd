"""Bad values in every field of every request, and of the settings."""

import re
from collections import Counter
from importlib import import_module
from pkgutil import iter_modules

import pytest
from pydantic import TypeAdapter, ValidationError

from app.definitions.playbooks.models import PlaybookDefinition
from app.http import routes
from app.kit.settings import Settings
from app.kit.validation import explain, field_errors

SECRET = "hush-hush"
BAD_VALUES = (
    None,
    True,
    -1,
    0,
    1.5,
    10**30,
    "",
    " ",
    f"{{{SECRET}\0",
    SECRET * 30_000,
    [],
    [SECRET] * 600,
    {},
    {"\0": 1},
)
JARGON = re.compile(
    r"should|pattern|Field required|Extra inputs|[Vv]alue error|valid (string|integer|dict|list|boolean)|instance of|"
    r"discriminator|\btag\b|after validation|\^|\\x"
)
ROUTE_MODULES = [import_module(each.name) for each in iter_modules(routes.__path__, "app.http.routes.")]
ROUTERS = [module.router for module in ROUTE_MODULES if hasattr(module, "router")]
SHAPES = {
    route.name: route.body_field.field_info.annotation
    for router in ROUTERS
    for route in router.routes
    # A manifest has its own form of mistakes, and the cascade is sent a whole task, of which it reads one field.
    if route.body_field and route.name not in ("apply_manifest", "disable_task")
} | {"definition": PlaybookDefinition, "settings": Settings}


def spoilt(schema, definitions):
    """Values that have one bad value somewhere in them, each with its path."""
    yield from (((), value) for value in BAD_VALUES)
    yield from spoilt_within(schema, definitions)


def spoilt_within(schema, definitions):
    schema = definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    for member in schema.get("anyOf", schema.get("oneOf", ())):
        yield from spoilt_within(member, definitions)
    if "items" in schema:
        yield from (((0, *path), [value]) for path, value in spoilt(schema["items"], definitions))
    fields = schema.get("properties", {})
    tags = {name: field["const"] for name, field in fields.items() if "const" in field}
    entries = next(iter(schema.get("patternProperties", {}).values()), schema.get("additionalProperties"))
    for name, field in ({"entry": entries} if isinstance(entries, dict) else fields).items():
        yield from (((name, *path), tags | {name: value}) for path, value in spoilt(field, definitions))
    if fields:
        yield ("surprise",), tags | {"surprise": SECRET}


def errors_of(shape, value):
    try:
        TypeAdapter(shape).validate_python(value, extra="forbid")
    except ValidationError as error:
        return field_errors(error.errors(), shape)
    return []


def leads_into(value, field):
    """Every part but the last, which may be missing, is in the value: none is of Pydantic's making."""
    for part in field[:-1]:
        if isinstance(value, dict) and part not in value:
            return False
        value = value[part]
    return not field or isinstance(value, dict | list) or field[-1] == "id"  # a reference can be just its id


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_a_bad_value_in_any_field_gets_a_plain_sentence_at_that_field(shape):
    schema, blamed = TypeAdapter(shape).json_schema(), Counter()
    for path, value in spoilt_within(schema, schema.get("$defs", {})):
        if shape is Settings and len(str(value)) > 1000:  # no file can have such a name
            continue
        for error in errors_of(shape, value):
            case = f"{error} for a bad {path}"
            assert not JARGON.search(error.message), case
            assert SECRET not in error.message, case
            assert error.message.endswith((".", "?")), case
            assert not error.field or not error.message.startswith(f"{error.field[-1]}:"), case
            assert shape is Settings or (leads_into(value, error.field) and "expected form" not in error.message), case
            blamed[path] += error.field == path
    assert blamed[("surprise",)] == (shape is not Settings)  # the environment holds much else
    assert sum(blamed.values()) > 5


def test_a_long_explanation_says_how_much_it_leaves_out():
    with pytest.raises(ValidationError) as refusal:
        TypeAdapter(list[int]).validate_python(["a"] * 7)
    assert explain(refusal.value.errors()).endswith("4: must be a whole number. And 2 more.")
