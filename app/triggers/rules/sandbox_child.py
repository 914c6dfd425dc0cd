"""A process of the sandbox. It applies owners' JSON Schemas and JMESPath expressions, which can take for ever."""

import json
import math
import resource
import signal
import sys
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError
from jmespath.functions import Functions
from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import extend, validator_for
from msgspec import msgpack
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from app.senders.json_text import as_json
from app.senders.payload import Payload
from app.triggers.rules.messages import LENGTH, RuleSet, SandboxReply, SandboxRequest, framed

LONGEST_VALUE = 1000
SHOWN_CHARACTERS = 200
SHOWN_FIELDS = 5
MEMORY_BYTES = 512 * 2**20

Node = dict[str, Any]  # of a parsed expression

# In these, every operand is read from the same value as the whole.
_OPERATORS = ("and_expression", "or_expression", "not_expression", "comparator", "function_expression")


class _Fault(Exception):
    pass


def main(cpu_seconds: float) -> None:
    """Answers requests until its input closes, or until one of them breaks a limit."""
    if sys.platform == "linux":  # macOS does not enforce it
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    sys.set_int_max_str_digits(0)  # the timer bounds the conversion
    while length := sys.stdin.buffer.read(LENGTH.size):
        request = msgpack.decode(sys.stdin.buffer.read(*LENGTH.unpack(length)), type=SandboxRequest)
        # With no handler, the signal ends the process even inside C code. It counts CPU time, so load trips nothing.
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        reply = framed(_evaluate(request))
        signal.setitimer(signal.ITIMER_PROF, 0)
        sys.stdout.buffer.write(reply)
        sys.stdout.buffer.flush()


def _evaluate(request: SandboxRequest) -> SandboxReply:
    try:
        if request.body is None:
            _check(request.rules)
            return SandboxReply()
        # Both libraries expect floats where `Payload.data` has exact decimals.
        return _apply(request.rules, json.loads(Payload(request.body, request.content_type).as_json()))
    except _Fault as fault:
        return SandboxReply(fault=str(fault).encode(errors="backslashreplace").decode())
    except RecursionError:
        return SandboxReply(
            fault="The schema, an expression or the body is nested too deep, or refers to itself for ever."
        )


def _check(rules: RuleSet) -> None:
    if rules.schema:
        _check_schema(json.loads(rules.schema))
    condition = {"trigger.condition": rules.condition} if rules.condition else {}
    for name, expression in (condition | rules.values).items():
        try:
            _check_calls(_parsed(expression), name)
        except (JMESPathError, ValueError) as error:
            raise _Fault(f"{name}: not JMESPath: {_short(str(error).splitlines()[0].rstrip(':'))}.") from None


def _check_schema(schema: Any) -> None:
    if not isinstance(schema.get("$schema", ""), str):
        raise _Fault("trigger.payload_schema: $schema must be a string.")
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
        root = Resource.from_contents(schema, DRAFT202012)
        _check_references(root, Registry().resolver_with_root(root))
    except SchemaError as error:
        raise _Fault(f"trigger.payload_schema: at {_short(error.json_path)}, {_short(error.message)}.") from None
    except (Unresolvable, ValueError):
        raise _Fault("trigger.payload_schema: each $ref must point inside the schema. None is fetched.") from None


def _check_references(resource: Resource[Any], resolver: Any) -> None:
    for keyword in ("$ref", "$dynamicRef"):
        if isinstance(resource.contents, dict) and keyword in resource.contents:
            resolver.lookup(resource.contents[keyword])
    for inner in resource.subresources():
        _check_references(inner, resolver.in_subresource(inner))


def _check_calls(node: Node, name: str) -> None:
    """The parser leaves a misspelt function to be found by the first delivery that reaches it."""
    if node["type"] == "function_expression":
        function = Functions.FUNCTION_TABLE.get(node["value"])
        if function is None:
            raise _Fault(f"{name}: JMESPath has no function {_short(node['value'])}().")
        wanted, given = function["signature"], len(node["children"])
        if given < len(wanted) or (given > len(wanted) and not wanted[-1].get("variadic")):
            raise _Fault(f"{name}: {node['value']}() takes {len(wanted)} argument(s), not {given}.")
    for child in node["children"]:
        if isinstance(child, dict):  # a slice's are numbers
            _check_calls(child, name)


def _apply(rules: RuleSet, data: Any) -> SandboxReply:
    if rules.schema:
        schema = json.loads(rules.schema)
        # Without a registry of our own, the library would fetch a remote $ref.
        validator = _with_exact_multiples(validator_for(schema, Draft202012Validator))(schema, registry=Registry())
        if error := best_match(validator.iter_errors(data)):
            raise _Fault(
                f"The body does not fit payload_schema: at {_short(error.json_path)}, {_short(error.message)}."
            )
    if rules.condition:
        result = _search("condition", rules.condition, data)
        if result is None or result is False or result in ("", [], {}):  # unlike Python, JMESPath holds 0 true
            return SandboxReply(mismatch=_why_not(rules.condition, result, data))
    values = {name: json.dumps(_search(name, each, data), sort_keys=True) for name, each in rules.values.items()}
    for name, value in values.items():
        if len(value) > LONGEST_VALUE:
            raise _Fault(f"The trigger's {name} gave more than {LONGEST_VALUE} characters.")
    return SandboxReply(values=values)


@cache
def _with_exact_multiples(dialect: type) -> Any:
    return extend(dialect, {"multipleOf": _multiple_of})  # type: ignore[no-untyped-call]


def _multiple_of(validator: Any, step: float, value: Any, _schema: Any) -> Iterator[ValidationError]:
    """The library divides floats, by which 19.99 is no multiple of 0.01."""
    if not validator.is_type(value, "number"):
        return
    if not abs(value) < math.inf or Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")


def _search(name: str, expression: str, data: Any) -> Any:
    try:
        return jmespath.search(expression, data)
    except JMESPathTypeError as error:
        cause = f"{error.function_name}() needs {' or '.join(error.expected_types)}, not {error.actual_type}"
    except (TypeError, ValueError, ArithmeticError) as error:
        cause = _short(str(error))
    raise _Fault(f"The trigger's {name} cannot be applied to this body: {cause}.")


def _why_not(condition: str, result: Any, data: Any) -> str:
    paths = list(dict.fromkeys(_paths_read(_parsed(condition))))[:SHOWN_FIELDS]
    seen = [f"{_short(path)} is {_short(as_json(jmespath.search(path, data)))}" for path in paths]
    return "; ".join([f"The condition {_short(condition)} gave {json.dumps(result)}", *seen]) + "."


def _paths_read(node: Node) -> Iterator[str]:
    if node["type"] in _OPERATORS:
        for child in node["children"]:
            yield from _paths_read(child)
    elif path := _path(node):
        yield path


def _path(node: Node) -> str | None:
    """The node's text, if it is a plain path."""
    if node["type"] == "field":
        name: str = node["value"]
        return name if name.isascii() and name.isidentifier() else as_json(name)
    if node["type"] == "index":
        return f"[{node['value']}]"
    if node["type"] not in ("subexpression", "index_expression"):
        return None
    parts = [part for child in node["children"] if (part := _path(child))]
    return ("." if node["type"] == "subexpression" else "").join(parts) if len(parts) == len(node["children"]) else None


def _parsed(expression: str) -> Node:
    return dict(jmespath.compile(expression).parsed)


def _short(text: str) -> str:
    """Both ends, because a schema's message starts with the value and ends with what is wrong with it."""
    half = SHOWN_CHARACTERS // 2
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[:half]} ... {text[-half:]}"


if __name__ == "__main__":
    main(float(sys.argv[1]))
